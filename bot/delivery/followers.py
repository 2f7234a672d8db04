"""Gets a run's outcome to the people who follow it, with at most one message in each chat."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import groupby

from handrail.adapters.messages import Card, Place
from handrail.bot.access.visibility import may_see
from handrail.bot.delivery.audiences import Audiences
from handrail.bot.delivery.payloads import pack, unpack
from handrail.bot.wording.catalogue import Words
from handrail.bot.wording.followers import notifying
from handrail.storage.records.chats import Outgoing, Purpose
from handrail.storage.records.events import Event
from handrail.storage.records.followers import Follower
from handrail.storage.records.runs import RunRecord
from handrail.storage.tables import followers
from handrail.storage.transaction import Tx


class FollowerRouter:
    """Adds an outcome's followers to the messages that it becomes anyway."""

    def __init__(self, tx: Tx, audiences: Audiences, run: RunRecord, event: Event, now: float) -> None:
        self._tx = tx
        self._audiences = audiences
        self._run = run
        self._event = event
        self._now = now

    def added_to(self, messages: list[Outgoing], outcome: Callable[[Words], Card]) -> list[Outgoing]:
        for group in self._by_chat():
            first = group[0]
            words = words_for(first, self._audiences, self._run, self._now)
            # On some platforms a private chat also goes by the person's id.
            chats = (first.chat, first.person) if first.private else (first.chat,)
            # A copy that may yet be dropped cannot be relied on, and a silent line does not give the outcome.
            messages = [each for each in messages if not (each.unless_in and each.chat in chats)]
            there = (each for each in messages if each.chat in chats and each.payload)
            told = next((each for each in there if not unpack(each.payload)[0].silent), None)
            if told is None:
                messages.append(told := message_to(first, pack(outcome(words)), self._now))
            told.purpose = Purpose.REPLY  # It answers a request now, so it is never held back as routine.
            if not first.private:
                card, *rest = unpack(told.payload)
                words = replace(words, language=told.language)
                told.payload = pack(notifying(words, card, [each.person for each in group]), *rest)
        return messages

    def _by_chat(self) -> Iterator[list[Follower]]:
        allowed = filter(self._may_see, followers.yet_to_hear(self._tx, self._run.id, self._event.id))
        return (list(group) for _, group in groupby(allowed, lambda follower: follower.chat))

    def _may_see(self, follower: Follower) -> bool:
        roles = self._audiences.people.as_of(self._tx).roles_of(follower.person)
        return bool(roles) and may_see(self._tx, self._run, follower.person, roles, [follower.chat])


def words_for(follower: Follower, audiences: Audiences, run: RunRecord, now: float) -> Words:
    words = audiences.words(run, Place(follower.chat), now)
    return replace(words, language=follower.language, reader=follower.person if follower.private else "")


def message_to(follower: Follower, payload: str, now: float) -> Outgoing:
    return Outgoing(
        chat=follower.chat,
        thread=follower.thread,
        reply_to="" if follower.private else follower.ref,
        purpose=Purpose.REPLY,
        run_id=follower.run_id,
        person="" if follower.private else follower.person,
        language=follower.language,
        payload=payload,
        created_at=now,
    )
