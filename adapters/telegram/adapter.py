"""The `Adapter` for Telegram."""

import asyncio
import logging
import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import TypeVar

from aiohttp import web
from telegram import (
    BotCommandScopeAllGroupChats,
    ChatMember,
    ChatMemberRestricted,
    InputFile,
    LinkPreviewOptions,
    MessageEntity,
    ReplyParameters,
    User,
)
from telegram.helpers import create_deep_linked_url

from handrail.adapters.adapter import Accept, Rate
from handrail.adapters.errors import ChatGone, ChatMoved, Misconfigured, Refused, Unavailable, Uncertain
from handrail.adapters.messages import Card, Move, Place, Profile, Upload
from handrail.adapters.shared.findings import Finding
from handrail.adapters.shared.intake import Intake
from handrail.adapters.shared.retry import Health
from handrail.adapters.telegram import doctor, moves, rendering
from handrail.adapters.telegram.api import BotApi
from handrail.adapters.telegram.errors import TOKEN_ADVICE, Unchanged
from handrail.adapters.telegram.receiving import Polling, Receiver, Webhook
from handrail.adapters.telegram.titles import Titles
from handrail.text import scrub

logger = logging.getLogger(__name__)

NO_PREVIEW = LinkPreviewOptions(is_disabled=True)
GENERAL_TOPIC = "1"
"""Telegram refuses this id. What is sent to no topic lands there."""

_START_OF_A_NAME_OR_COMMAND = re.compile(r"(?<![\w/:])(@(?=\w)|/(?=\w++(?!/)))", re.ASCII)
_WORD_JOINER = "\u2060"

Result = TypeVar("Result")


class TelegramAdapter:
    """Uses a webhook if `webhook_url` is given, and otherwise long polling."""

    platform = "telegram"

    def __init__(
        self,
        *,
        token: str,
        api_url: str = "https://api.telegram.org",
        webhook_url: str | None = None,
        webhook_secret: str | None = None,
        now: Callable[[], float] = time.time,
        sleep: Callable[[float], Awaitable[None]] = asyncio.sleep,
    ) -> None:
        token, webhook_secret = token.strip(), (webhook_secret or "").strip()
        if not re.fullmatch(r"\d+:[\w-]+", token, re.ASCII):
            raise Misconfigured(f"telegram.token is not a bot token: digits, a colon, then a key. {TOKEN_ADVICE}")
        if webhook_url:
            Webhook.check_settings(webhook_url, webhook_secret)
        self._bot_id = int(token.partition(":")[0])
        self._api = BotApi(token, api_url, webhook_secret)
        self._source = Webhook(self._api, webhook_url, webhook_secret) if webhook_url else Polling(self._api)
        self._webhook_url = webhook_url
        self._titles = Titles()
        self._health = Health("Receiving from Telegram", now, sleep)

    def routes(self) -> list[web.RouteDef]:
        return [self._source.route()] if isinstance(self._source, Webhook) else []

    def check(self, chats: Iterable[str]) -> AsyncIterator[Finding]:
        return doctor.check(self._api, self._webhook_url, chats)

    async def listen(self, accept: Accept) -> None:
        me = await self._health.retry(self._sign_in)
        async with Intake(accept) as intake:
            await self._source.run(Receiver(self._api, intake, me, self._titles), self._health)

    async def close(self) -> None:
        await self._api.close()

    def problem(self) -> str | None:
        return self._health.problem()

    def rates(self, place: Place, *, editing: bool) -> Sequence[Rate]:
        # Telegram does not say whether edits count, so they are taken to.
        rates = [Rate.at_most(place.chat, 60, 60, burst=5), Rate.at_most("telegram:all", 30, 1, burst=10)]
        if place.native_id.startswith("-"):
            rates.append(Rate.at_most(f"{place.chat}:group", 20, 60, burst=9))
        return rates

    def split(self, card: Card) -> list[Card]:
        return rendering.split(card)

    async def send(self, place: Place, part: Card, *, key: str, reply_to: str = "") -> str:
        return await self._with_fewer_marks_if_refused(part, partial(self._send, place, reply_to))

    async def edit(self, place: Place, ref: str, part: Card) -> None:
        await self._with_fewer_marks_if_refused(part, partial(self._edit, place, ref))

    async def find(self, place: Place, part: Card, *, key: str, reply_to: str = "", since: float) -> str | None:
        raise Refused("Telegram does not let a bot read a chat's history.")

    async def download(self, upload: Upload) -> bytes:
        return await self._api.download(upload)

    async def is_member(self, person: str, chat: str) -> bool:
        user, group = Place(person).native_id, Place(chat).native_id
        if not (user.isdecimal() and group.startswith("-")):
            return False
        try:
            member = await self._api.call(self._api.bot.get_chat_member, chat_id=group, user_id=int(user))
        except Refused:  # as for someone who has never been in the group
            return False
        if isinstance(member, ChatMemberRestricted):
            return member.is_member
        return member.status in (ChatMember.OWNER, ChatMember.ADMINISTRATOR, ChatMember.MEMBER)

    async def profile(self, person: str) -> Profile | None:
        if not (user := Place(person).native_id).isdecimal():
            return None
        try:
            chat = await self._api.call(self._api.bot.get_chat, chat_id=user)
        except (ChatGone, Refused):  # as for someone whom the bot has never met
            return None
        return Profile(scrub(chat.full_name)) if chat.full_name else None

    async def chat_name(self, chat: str) -> str:
        if not (group := Place(chat).native_id).startswith("-"):
            return ""
        if title := self._titles.of(group):
            return title
        return scrub((await self._api.call(self._api.bot.get_chat, chat_id=group)).title or "")

    def may_have_become(self, was: str, chat: str) -> bool:
        return moves.is_a_basic_group(was) and moves.is_a_supergroup(chat)

    async def move_of(self, chat: str) -> Move | None:
        """Telegram has no call that asks this, but refuses a question about the group's members with its new id."""
        try:
            await self._api.call(self._api.bot.get_chat_member, chat_id=Place(chat).native_id, user_id=self._bot_id)
        except ChatMoved as error:
            return Move(chat, error.chat, keeps_messages=False)
        except (ChatGone, Refused):
            pass
        return None

    async def set_menus(
        self, menus: Mapping[str, Mapping[str, str]], usual_language: str, *, for_groups: bool = False
    ) -> None:
        scope = BotCommandScopeAllGroupChats() if for_groups else None
        # Telegram knows a language only by a code of two letters.
        own = {language: menu for language, menu in menus.items() if len(language) == 2}
        for language, menu in {"": menus[usual_language], **own}.items():
            commands = list(menu.items())
            await self._api.call(
                self._api.bot.set_my_commands, commands=commands, scope=scope, language_code=language or None
            )

    async def start_link(self, code: str) -> str:
        me = await self._api.call(self._api.bot.get_me)
        return create_deep_linked_url(me.username or "", code)

    async def _sign_in(self) -> User:
        me = await self._api.call(self._api.bot.get_me)
        for warning in await doctor.warnings_at_start(self._api, me, self._webhook_url):
            logger.warning("%s", warning)
        await self._source.register()
        return me

    async def _with_fewer_marks_if_refused(self, part: Card, show: Callable[[Card], Awaitable[Result]]) -> Result:
        """Telegram may refuse a time, or to mention someone whom the bot has never met. The message matters more."""
        if part.plain or not any(paragraph.mentions or paragraph.times for paragraph in part.body):
            return await show(part)
        with _past_a_refused_format():
            return await show(part)
        people = {mention.person for paragraph in part.body for mention in paragraph.mentions}
        if met := await self._met(people):
            with _past_a_refused_format():
                return await show(_mentioning_only(met, part))
        return await show(_mentioning_only((), part))

    async def _met(self, people: Iterable[str]) -> list[str]:
        try:
            return [each for each in people if Place(each).platform == self.platform and await self.profile(each)]
        except Uncertain as error:
            # A look-up posts nothing, so the caller need not label its next attempt as a possible repeat.
            raise Unavailable(str(error)) from None

    async def _edit(self, place: Place, ref: str, part: Card) -> None:
        text, entities = _text_and_entities(part)
        with suppress(Unchanged):
            await self._api.call(
                self._api.bot.edit_message_text,
                chat_id=place.native_id,
                message_id=ref,
                text=text,
                entities=entities,
                reply_markup=rendering.keyboard(part),
                link_preview_options=NO_PREVIEW,
            )

    async def _send(self, place: Place, reply_to: str, part: Card) -> str:
        topic = int(place.thread) if place.thread.isdecimal() and place.thread != GENERAL_TOPIC else None
        bot = self._api.bot
        text, entities = _text_and_entities(part)
        if part.files:
            document = InputFile(part.files[0].content, filename=scrub(part.files[0].name).strip() or "file")
            method = partial(bot.send_document, document=document, caption=text or None, caption_entities=entities)
        else:
            method = partial(bot.send_message, text=text, entities=entities, link_preview_options=NO_PREVIEW)
        reply = ReplyParameters(int(reply_to), allow_sending_without_reply=True) if reply_to.isdecimal() else None
        sent = await self._api.call(
            method,
            chat_id=place.native_id,
            message_thread_id=topic,
            reply_parameters=reply,
            reply_markup=rendering.keyboard(part),
            disable_notification=part.silent or None,
        )
        return str(sent.message_id)


@contextmanager
def _past_a_refused_format() -> Iterator[None]:
    try:
        yield
    except Refused as error:
        if not error.may_be_about_format:
            raise


def _text_and_entities(part: Card) -> tuple[str, list[MessageEntity]]:
    """With no entity to make it code, an invisible character keeps a name or a command from being live."""
    text, entities = rendering.text_and_entities(part)
    return (_START_OF_A_NAME_OR_COMMAND.sub(rf"\1{_WORD_JOINER}", text), []) if part.plain else (text, entities)


def _mentioning_only(people: Collection[str], part: Card) -> Card:
    """Return the part without its times, and without its mentions of anyone else."""
    body = (
        replace(text, mentions=tuple(each for each in text.mentions if each.person in people), times=())
        for text in part.body
    )
    return replace(part, body=tuple(body))
