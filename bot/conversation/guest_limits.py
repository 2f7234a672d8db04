"""Decides whether a guest's message is taken, before it is stored, classified or has its files downloaded.

The counts are in this process's memory. The limits on open runs are the runtime's, in `runtime/controls/start.py`.
"""

from functools import partial
from typing import NamedTuple

from handrail.adapters.messages import MAX_UPLOAD_BYTES, Card, Message, Press
from handrail.bot.access.people import People
from handrail.bot.access.rates import Quota
from handrail.bot.conversation import joining
from handrail.bot.conversation.refusals import from_chat
from handrail.bot.delivery.payloads import pack
from handrail.bot.locales import language_of
from handrail.bot.settings.schema import Guests
from handrail.bot.wording.catalogue import Words, clip
from handrail.bot.wording.layout import note
from handrail.runtime.refusals import RefusalLog
from handrail.storage.records.chats import Outgoing, Purpose
from handrail.storage.records.refusals import Grounds, RefusalRecord
from handrail.storage.store import Store
from handrail.storage.tables import conversations, guests, outbox
from handrail.storage.tables.guests import Standing
from handrail.storage.transaction import Tx

MINUTE, HOUR, MEGABYTE = 60.0, 3600.0, 10**6
REFUSALS_A_MINUTE = 300
"""For all guests together who have no open run. Each refusal is a post, of which a platform allows few."""
FILES_REFUSED_ONCE_IN = 300.0


class _Charge(NamedTuple):
    """What a message takes of one quota."""

    limit: str
    """Its name under `[guest_limit]` in the messages."""
    quota: Quota
    key: str
    amount: int

    @property
    def is_too_large(self) -> bool:
        return self.amount > self.quota.limit


class GuestLimits:
    def __init__(self, store: Store, people: People, refusals: RefusalLog, settings: Guests, language: str) -> None:
        self._store = store
        self._people = people
        self._refusals = refusals
        self._language = language
        self.messages_a_minute = settings.messages_per_minute_in_all
        self._messages = Quota(settings.messages_per_minute, MINUTE)
        self._all_messages = Quota(settings.messages_per_minute_in_all, MINUTE)
        self._files = Quota(settings.files_per_hour, HOUR)
        self._all_files = Quota(settings.files_per_hour_in_all, HOUR)
        self._bytes = Quota(settings.megabytes_per_hour * MEGABYTE, HOUR)
        self._all_bytes = Quota(settings.megabytes_per_hour_in_all * MEGABYTE, HOUR)
        self._replies = Quota(REFUSALS_A_MINUTE, MINUTE)
        self._told = Quota(1, FILES_REFUSED_ONCE_IN)
        """By guest and limit, for as long as what they were told holds."""
        self._know_of_their_block: set[int] = set()

    async def takes(self, incoming: Message | Press, now: float) -> bool:
        """A message that is not taken is not stored, unless it is the one that its sender is told of."""
        sender = incoming.sender
        if block := self._people.block_of(sender):
            if isinstance(incoming, Press) or incoming.addressed:
                self._refusals.count(from_chat(RefusalRecord(Grounds.BLOCKED, "message"), incoming), incoming.id)
            if incoming.private and block not in self._know_of_their_block:
                await self._store.write(partial(self._tell_of_block, incoming, now))
                self._know_of_their_block.add(block)
            return False
        if not (incoming.private and self._people.is_guest(sender)):
            return True
        charges, standing = self._charges(incoming, Standing.NEW), Standing.NEW
        if spent := _first_spent(charges, now):
            if spent.key == sender and self._was_told(sender, spent, now):
                return False
            standing = await self._store.quick_read(partial(guests.standing_of, guest=sender))
            charges = self._charges(incoming, standing)
            spent = _first_spent(charges, now)
        if spent:
            await self._refuse(incoming, spent, standing, now)
            return False
        for charge in charges:
            charge.quota.take(charge.key, charge.amount, now)
        return True

    def _charges(self, incoming: Message | Press, standing: Standing) -> list[_Charge]:
        """Those who wait for an operator have a second quota together, and those who have one need none."""
        sender, uploads = incoming.sender, incoming.files if isinstance(incoming, Message) else ()
        size = sum(min(upload.size or MAX_UPLOAD_BYTES, MAX_UPLOAD_BYTES) for upload in uploads)
        group = "waiting" if standing is Standing.WAITING else "all"
        charges = [
            _Charge("messages", self._messages, sender, 1),
            _Charge("files", self._files, sender, len(uploads)),
            _Charge("files", self._bytes, sender, size),
            _Charge("messages_in_all", self._all_messages, group, 1),
            _Charge("files_in_all", self._all_files, group, len(uploads)),
            _Charge("files_in_all", self._all_bytes, group, size),
        ]
        is_exempt = standing is Standing.WITH_AN_OPERATOR
        return [each for each in charges if each.amount and (each.key == sender or not is_exempt)]

    def _was_told(self, guest: str, spent: _Charge, now: float) -> bool:
        return not self._told.has_room(_told_key(guest, spent, now), 1, now)

    async def _refuse(self, incoming: Message | Press, spent: _Charge, standing: Standing, now: float) -> None:
        """A guest with an open run may take silence to mean that their words were passed on, and is always told."""
        if self._was_told(incoming.sender, spent, now):
            return
        if standing is Standing.NEW:
            if not self._replies.has_room("", 1, now):
                return
            self._replies.take("", 1, now)
        key, wait = _told_key(incoming.sender, spent, now), spent.quota.renewed_at(spent.key, now) - now
        if await self._store.write(partial(self._tell_of_limit, incoming, spent, wait, now)):
            self._told.take(key, 1, now)

    def _tell_of_limit(self, incoming: Message | Press, spent: _Charge, wait: float, now: float, tx: Tx) -> bool:
        """Returns False for a message that the platform has delivered before, which may have been taken then."""
        if refused := joining.refuse_whole(tx, incoming, now):
            words = self._words(tx, refused, now)
            limit = "too_large" if spent.is_too_large else spent.limit
            why = words(f"guest_limit.{limit}", duration=words.duration(wait))
            _post(tx, incoming, words, note(_not_taken(words, refused), why))
        return refused is not None

    def _tell_of_block(self, incoming: Message | Press, now: float, tx: Tx) -> None:
        if guests.note_told_of_block(tx, incoming.sender):
            words = self._words(tx, incoming, now)
            _post(tx, incoming, words, note(words("guest_limit.blocked")))

    def _words(self, tx: Tx, incoming: Message | Press, now: float) -> Words:
        shown = language_of(incoming.text, understood=False) if isinstance(incoming, Message) else None
        earlier = conversations.find(tx, incoming.place.chat, "")
        return Words(shown or (earlier.language if earlier else self._language), now)


def _first_spent(charges: list[_Charge], now: float) -> _Charge | None:
    return next((each for each in charges if not each.quota.has_room(each.key, each.amount, now)), None)


def _told_key(guest: str, spent: _Charge, now: float) -> str:
    """It changes when the quota is renewed, since a refusal says that nothing is taken until then."""
    period = now // MINUTE if spent.is_too_large else spent.quota.renewed_at(spent.key, now)
    return f"{guest} {spent.limit} {period}"


def _not_taken(words: Words, incoming: Message | Press) -> str:
    if isinstance(incoming, Press):
        return words("guest_limit.press_not_taken")
    text = incoming.text.strip() or words.names([upload.name for upload in incoming.files])
    return words("guest_limit.not_taken", text=clip(text, 40))


def _post(tx: Tx, incoming: Message | Press, words: Words, card: Card) -> None:
    place, when = incoming.place, {"language": words.language, "created_at": words.now}
    reply = {"chat": place.chat, "thread": place.thread, "purpose": Purpose.REPLY, "payload": pack(card)}
    guests.note_chat(tx, place.chat, incoming.sender, words.now)
    outbox.add(tx, Outgoing.model_validate(reply | when | {"to_guest": True}))
