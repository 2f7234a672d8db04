"""Telegram's updates as neutral messages."""

import mimetypes
import re

import telegram
from telegram import CallbackQuery, Chat, MessageEntity, Update, User
from telegram.constants import ChatID

from handrail.adapters.messages import Message, Place, Press, Upload, as_quotation
from handrail.text import scrub

UPDATE_KINDS = ("message", "callback_query")

_FROM_A_LINK = re.compile(r"/start\s+(\S+)")
_STAND_INS = {ChatID.ANONYMOUS_ADMIN, ChatID.FAKE_CHANNEL, ChatID.SERVICE_CHAT}
_QUOTATIONS = (MessageEntity.BLOCKQUOTE, MessageEntity.EXPANDABLE_BLOCKQUOTE)
_USUAL_EXTENSIONS = {"document": "", "audio": ".mp3", "video": ".mp4", "voice": ".ogg", "video_note": ".mp4"}
"""By the field that holds the file. An animation also comes as a document."""


def parse(update: Update, me: User) -> Message | Press | None:
    """Return None for anything that is not a person typing or pressing a button."""
    if update.callback_query:
        return _press(update.callback_query, me)
    if update.message:
        return _message(update.message, me)
    return None


def _message(message: telegram.Message, me: User) -> Message | None:
    written, author = message.text or message.caption or _described(message), message.from_user
    files = _files(message)
    if not (written or files) or author is None:
        return None
    anonymous = message.sender_chat is not None or author.id in _STAND_INS
    if author.is_bot and not anonymous:
        return None
    # What an inline bot composes is sent under the name of whoever picked it, and a description is ours.
    is_described = bool(written) and not (message.text or message.caption)
    is_anothers = bool(message.forward_origin or message.via_bot) or is_described
    entities = _own_entities(() if is_anothers else message.entities or message.caption_entities)
    words = _Words(scrub(written), entities, me)
    replied = _replied_to(message)
    replies_to_me = bool(replied and replied.from_user and replied.from_user.id == me.id)
    replies_to_other = bool(replied and not replies_to_me and (anonymous or replied.from_user != author))
    private = message.chat.type == Chat.PRIVATE
    named = [entity.user for entity in entities] + [replied.from_user if replied and replies_to_other else None]
    return Message(
        # The update's id would not do, because those restart from a random number after a week with no updates.
        id=f"telegram:{me.id}:{message.chat.id}:{message.message_id}",
        place=_place(message),
        sender="" if anonymous else f"telegram:{author.id}",
        private=private,
        ref=str(message.message_id),
        name="" if anonymous else scrub(author.full_name),
        text=as_quotation(words.text) if is_anothers and words.text else words.text,
        reply_to=str(replied.message_id) if replied else "",
        addressed=(private or words.for_me or replies_to_me) and not words.commands_another_bot,
        for_others=words.mention_others or words.commands_another_bot or replies_to_other,
        mentions=tuple(
            f"telegram:{user.id}" for user in named if user and not user.is_bot and user.id not in _STAND_INS
        ),
        files=files,
        link_word=link[1] if (link := _FROM_A_LINK.fullmatch(words.text)) else "",
        kind="described" if is_described else "typed",
    )


def _described(message: telegram.Message) -> str:
    """Put into words what is neither text nor a file, since it may be meant for an operator."""
    if point := message.location:
        venue = f"{message.venue.title}, {message.venue.address}: " if message.venue else ""
        return f"📍 {venue}{point.latitude}, {point.longitude}"
    if contact := message.contact:
        return " ".join(filter(None, ["👤", contact.first_name, contact.last_name, contact.phone_number]))
    if poll := message.poll:
        return "\n".join([f"📊 {poll.question}", *(option.text for option in poll.options)])
    picture = message.sticker or message.dice
    return (picture.emoji or "🖼️") if picture else ""


def _own_entities(entities: tuple[MessageEntity, ...]) -> tuple[MessageEntity, ...]:
    """Keep the quotations, but drop the mentions and commands inside them."""
    quoted = [range(each.offset, each.offset + each.length) for each in entities if each.type in _QUOTATIONS]
    return tuple(each for each in entities if each.type in _QUOTATIONS or not any(each.offset in it for it in quoted))


def _files(message: telegram.Message) -> tuple[Upload, ...]:
    """Return at most one file, since an album comes as several messages. An unnamed file is named after its message."""
    if message.photo:
        largest = max(message.photo, key=lambda size: (size.width * size.height, size.file_size or 0))
        return (Upload(f"photo-{message.message_id}.jpg", largest.file_size or 0, largest.file_id),)
    for kind, usual in _USUAL_EXTENSIONS.items():
        if file := getattr(message, kind):
            name = getattr(file, "file_name", None) or f"{kind}-{message.message_id}{_extension(file, usual)}"
            return (Upload(scrub(name), file.file_size or 0, file.file_id),)
    return ()


def _extension(file: object, usual: str) -> str:
    mime_type = getattr(file, "mime_type", None) or ""
    # Python's answer for Ogg depends on the machine.
    return ".ogg" if mime_type == "audio/ogg" else mimetypes.guess_extension(mime_type) or usual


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


class _Words:
    """A message's text without the bot's name, and whom it names."""

    def __init__(self, text: str, entities: tuple[MessageEntity, ...], me: User) -> None:
        self.for_me = self.mention_others = self.commands_another_bot = False
        self._me = me
        units = text.encode("utf-16-le")  # entities count in UTF-16
        for entity in sorted(entities, key=lambda entity: entity.offset, reverse=True):
            start, end = 2 * entity.offset, 2 * (entity.offset + entity.length)
            if entity.type in _QUOTATIONS:
                before, after = _decode(units[:start]).removesuffix("\n"), _decode(units[end:]).removeprefix("\n")
                units = "\n".join([before, as_quotation(_decode(units[start:end])), after]).encode("utf-16-le")
            elif entity.type == MessageEntity.BOT_COMMAND and entity.offset == 0:
                units = self._command(_decode(units[:end])).encode("utf-16-le") + units[end:]
            elif self._mentions_me(entity, _decode(units[start:end])):
                units = units[:start] + _decode(units[end:]).lstrip(":,：，").lstrip(" ").encode("utf-16-le")
        self.text = _decode(units).strip()

    def _command(self, written: str) -> str:
        command, _, bot = written.partition("@")
        if bot and not self._is_my_name(bot):
            self.commands_another_bot = True
            return written
        self.for_me = True
        return command

    def _mentions_me(self, entity: MessageEntity, written: str) -> bool:
        if entity.type not in {MessageEntity.MENTION, MessageEntity.TEXT_MENTION}:
            return False
        mine = entity.user.id == self._me.id if entity.user else self._is_my_name(written.removeprefix("@"))
        self.for_me |= mine
        self.mention_others |= not mine
        return mine

    def _is_my_name(self, name: str) -> bool:
        return name.lower() == (self._me.username or "").lower()


def _decode(units: bytes) -> str:
    return units.decode("utf-16-le", "replace")
