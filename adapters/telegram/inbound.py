"""Telegram's updates as neutral messages."""

import re
from dataclasses import replace
from datetime import timedelta
from typing import Any

import telegram
from telegram import CallbackQuery, Chat, Update, User
from telegram.constants import ChatID, MessageLimit

from handrail.adapters.messages import Message, Part, Place, Press, Reference, as_quotation
from handrail.adapters.telegram import contents
from handrail.adapters.telegram.entities import TypedText
from handrail.text import scrub

UPDATE_KINDS = ("message", "edited_message", "callback_query")

_FROM_A_LINK = re.compile(r"/start\s+(\S+)")
_STAND_INS = {ChatID.ANONYMOUS_ADMIN, ChatID.FAKE_CHANNEL, ChatID.SERVICE_CHAT}
_ENVELOPE = {"message_id", "date", "chat", "from", "sender_chat", "message_thread_id", "is_topic_message"}
_EDITABLE_FOR = timedelta(hours=48)


def parse(update: Update, me: User) -> Message | Press | None:
    """Return None for anything that is not a person sending something or pressing a button."""
    if update.callback_query:
        return _press(update.callback_query, me)
    if update.message:
        return _message(update.message, me)
    if update.edited_message:
        return _edit(update.edited_message, me)
    return None


def simplified(raw: Any) -> dict[str, Any] | None:
    """Keep only who sent a message, where, and its words, so that what the SDK cannot read still gets a reply."""
    if contents.SERVICE_FIELDS & (message := raw["message"]).keys():
        return None

    def only(holder: Any, *fields: str) -> dict[str, Any]:
        return {key: value for key, value in holder.items() if key in _ENVELOPE or key in fields}

    kept = only(message, "text", "entities", "is_from_offline")
    if any(field.startswith(("forward_", "via_bot", "sender_business_bot")) for field in message):
        kept["forward_date"] = message["date"]  # The words are not the sender's own, so they must stay a quotation.
    if replied := message.get("reply_to_message"):
        kept["reply_to_message"] = {"date": message["date"], "chat": message["chat"]} | only(replied, "text", "caption")
    if quote := message.get("quote"):
        kept["quote"] = {"text": quote["text"], "position": 0}
    return {"update_id": raw["update_id"], "message": kept}


def _message(message: telegram.Message, me: User) -> Message | None:
    author = message.from_user
    if author is None or contents.is_service_message(message):
        return None
    anonymous = message.sender_chat is not None or author.id in _STAND_INS
    if author.is_bot and not anonymous:
        return None
    written, files, description = message.text or message.caption, contents.files_of(message), _description(message)
    # What an inline bot composes is sent under the name of whoever picked it.
    is_anothers = bool(_is_forward(message) or message.via_bot)
    words = TypedText("" if is_anothers else written or "", message.entities or message.caption_entities, me)
    quoted = _content(message) if is_anothers or description else ""
    # An away message, a greeting and a scheduled message are all sent "from offline".
    is_automated = message.sender_business_bot or message.is_from_offline
    replied = _replied_to(message)
    replies_to_me = bool(replied and replied.from_user == me)
    replies_to_other = bool(replied and not replies_to_me and (anonymous or replied.from_user != author))
    private = message.chat.type == Chat.PRIVATE
    named = [*words.named, replied.from_user if replied and replies_to_other else None]
    return Message(
        # The update's id would not do, because those restart from a random number after a week with no updates.
        id=f"telegram:{me.id}:{message.chat.id}:{message.message_id}",
        place=_place(message),
        sender="" if anonymous else f"telegram:{author.id}",
        private=private,
        ref=str(message.message_id),
        name="" if anonymous else scrub(author.full_name),
        text=as_quotation(quoted) if quoted else words.text,
        reply_to=str(replied.message_id) if replied else "",
        addressed=(private or words.for_me or replies_to_me) and not words.commands_another_bot,
        for_others=words.mention_others or words.commands_another_bot or replies_to_other,
        mentions=tuple(
            f"telegram:{user.id}" for user in named if user and not user.is_bot and user.id not in _STAND_INS
        ),
        files=files,
        link_word=link[1] if (link := _FROM_A_LINK.fullmatch(words.text)) else "",
        references=() if replies_to_me else _references(message),
        kind="automated" if is_automated else "described" if description else "typed",
        part=None if description and not _is_forward(message) else _part(message, is_file=bool(files)),
    )


def _edit(message: telegram.Message, me: User) -> Message | None:
    """Return the message if an edit may have made it address the bot, which drops it if it had done so before.

    Telegram also reports a reaction, or the move of a live location, as an edit, however old the message is.
    """
    edited, replied = _message(message, me), _replied_to(message)
    if not (edited and edited.addressed) or edited.private or (replied and replied.from_user == me):
        return None
    if message.edit_date is None or message.edit_date - message.date > _EDITABLE_FOR:
        return None
    return replace(edited, kind="edited", part=None)


def _part(message: telegram.Message, *, is_file: bool) -> Part:
    text = scrub(message.text or message.caption or "")
    limit = int(MessageLimit.CAPTION_LENGTH if is_file else MessageLimit.MAX_TEXT_LENGTH)
    units = len(text.encode("utf-16-le")) // 2
    return Part(
        order=message.message_id,
        sent_at=message.date.timestamp(),
        # The mobile clients count UTF-16 units, but Telegram Desktop counts characters and may fit more units in.
        length=max(len(text), limit - 2) if units > limit else units,
        limit=limit,
        album=message.media_group_id or "",
        forwarded=_is_forward(message),
        is_file=is_file,
        may_be_a_comment=not (is_file or _replied_to(message) or message.external_reply),
    )


def _is_forward(message: telegram.Message) -> bool:
    """A server older than Bot API 7.0 has fields such as `forward_date` in place of `forward_origin`."""
    return bool(message.forward_origin) or any(field.startswith("forward_") for field in message.api_kwargs)


def _description(message: telegram.Message) -> str:
    """Return "" for a text or a file."""
    if message.text or contents.files_of(message):
        return ""
    return contents.description_of(message) or ("" if message.caption else contents.UNKNOWN)


def _content(message: telegram.Message) -> str:
    """All that can be read in a message that is to be quoted. An alert often has its link on a button."""
    written = TypedText(message.text or message.caption or "", message.entities or message.caption_entities).text
    rows = message.reply_markup.inline_keyboard if message.reply_markup else ()
    links = [scrub(f"{button.text} ({button.url})") for row in rows for button in row if button.url]
    return "\n".join(filter(None, [_description(message), written, *links]))


def _references(message: telegram.Message) -> tuple[Reference, ...]:
    """Where the sender selected a part of what they reply to, that part stands for its text."""
    selected = TypedText(message.quote.text, message.quote.entities or ()).text if message.quote else ""
    if (replied := _replied_to(message)) and not contents.is_service_message(replied):
        author = _author(replied.forward_origin) or _name(replied.sender_chat or replied.from_user)
        return (Reference(selected or _content(replied), author, contents.files_of(replied)),)
    # Of a message in another chat or topic, Telegram sends no more text than the quote.
    if external := message.external_reply:
        text, files = selected or contents.description_of(external), contents.files_of(external)
        return (Reference(text or ("" if files else contents.UNKNOWN), _author(external.origin), files),)
    if story := message.reply_to_story:
        return (Reference(contents.story_description(story), _name(story.chat)),)
    return (Reference(selected),) if selected else ()


def _author(origin: telegram.MessageOrigin | None) -> str:
    """Each kind of origin has one of these fields."""
    sender = next(
        filter(None, (getattr(origin, field, None) for field in ("sender_user", "sender_chat", "chat"))), None
    )
    return _name(sender) or scrub(getattr(origin, "sender_user_name", ""))


def _name(sender: User | Chat | None) -> str:
    return scrub((sender.effective_name if isinstance(sender, Chat) else sender and sender.full_name) or "")


def _press(query: CallbackQuery, me: User) -> Press | None:
    card = query.message
    if card is None or query.data is None:
        return None
    anonymous = query.from_user.id in _STAND_INS
    return Press(
        id=f"telegram:{me.id}:press:{query.id}",
        place=_place(card),
        sender="" if anonymous else f"telegram:{query.from_user.id}",
        private=card.chat.type == Chat.PRIVATE,
        ref=str(card.message_id),
        name="" if anonymous else scrub(query.from_user.full_name),
        data=scrub(query.data),
    )


def _place(message: telegram.MaybeInaccessibleMessage) -> Place:
    # An ordinary chain of replies has a thread id too, but nothing can be posted to it.
    if isinstance(message, telegram.Message) and message.is_topic_message and message.message_thread_id:
        return Place(f"telegram:{message.chat.id}", str(message.message_thread_id))
    return Place(f"telegram:{message.chat.id}")


def _replied_to(message: telegram.Message) -> telegram.Message | None:
    """In a topic, a message that replies to nothing is sent as a reply to the topic's opening."""
    replied = message.reply_to_message
    if replied is None or replied.forum_topic_created:
        return None
    return None if message.is_topic_message and replied.message_id == message.message_thread_id else replied
