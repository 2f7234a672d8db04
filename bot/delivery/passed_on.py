"""Gets a message from a held run's requester to its operators, or from them to the requester.

Each copy of a requester's message is linked to its event, so a chat that joins a takeover late can be given exactly
those that it lacks. A reply's event is linked to its report instead, which is edited as the reply gets on.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import takewhile

from handrail.adapters.messages import TERMINAL, Card, Place
from handrail.bot.access.awaited import holders
from handrail.bot.delivery.attention import has_looked_away
from handrail.bot.delivery.audiences import besides, distinct
from handrail.bot.delivery.event_messages import addressed
from handrail.bot.delivery.guests import to_guest
from handrail.bot.delivery.recipients import Recipient
from handrail.bot.delivery.takeover_routing import TakeoverRouter
from handrail.bot.wording import mentions
from handrail.bot.wording import passed_on as wording
from handrail.bot.wording.catalogue import Words
from handrail.runtime.roles import REQUESTER
from handrail.storage.records.chats import Outgoing, Purpose
from handrail.storage.records.events import Event, EventKind
from handrail.storage.records.runs import Origin
from handrail.storage.tables import cards, events, message_links, outbox
from handrail.storage.transaction import Tx

MOST_EARLIER = 50
"""A chat that joins a takeover is given the requester's messages among this many of the latest."""
MOST_OUTCOMES = 500

OF_A_DELIVERY = (EventKind.DELIVERED, EventKind.UNDELIVERED)
_OF_A_CONVERSATION = (EventKind.TOLD, EventKind.PASSED_ON, EventKind.HANDED_BACK)


def outcomes_of(tx: Tx, message: Event) -> list[Event]:
    later = events.of_kinds_after(tx, message.run_id, OF_A_DELIVERY, message.id, MOST_OUTCOMES)
    return [each for each in later if each.detail["message"] == message.id]


def is_a_second_copy(tx: Tx, outgoing: Outgoing) -> bool:
    """Notices are worded in batches, so two of them may each find that a chat lacks the same message."""
    about = events.find(tx, outgoing.question_id) if outgoing.question_id and outgoing.under else None
    if not about or about.kind not in _OF_A_CONVERSATION:
        return False
    return outgoing.chat in message_links.chats_with(tx, about.id)


def _may_be_caught_up(message: Event) -> bool:
    """The first release stored no `hold`, and did not link a message's copies, so nobody knows which chats lack it."""
    return message.kind is EventKind.TOLD or (message.detail["to"] == "operators" and "hold" in message.detail)


class ConversationRouter(TakeoverRouter):
    """Gives a chat what the requester wrote before it had the takeover, or while the run was still stopping."""

    def followed_by_earlier(self, messages: Iterable[Outgoing]) -> Iterator[Outgoing]:
        """A chat joins a takeover when it gets the takeover's card, or when its reader becomes the owner."""
        joining = []
        for each in messages:
            yield each
            if each.purpose is Purpose.NOTICE and self.under and each.question_id == self.under:
                joining.append(Recipient(Place(each.chat, each.thread), unless_in=each.unless_in))
        if self.event.kind is EventKind.CLAIMED:
            joining += map(Recipient, self._may_lack_some(self.audiences.of_owner(self.run)))
        elif self.event.kind is EventKind.PACKAGE_SENT:
            joining += map(Recipient, self._may_lack_some(self.audiences.of_takeover(self.run)))
        for recipient in joining:
            yield from self._earlier_for(recipient)

    def _may_lack_some(self, places: list[Place]) -> list[Place]:
        """A shared chat has every message, unless the operators were written to in private while it was failing."""
        has_failed = self.under and events.first_after(self.tx, self.run.id, EventKind.PACKAGE_UNDELIVERED, self.under)
        return [place for place in places if has_failed or self.audiences.reader_of(self.run, place)]

    def _earlier_for(self, to: Recipient) -> Iterator[Outgoing]:
        run, place = self.run, to.place
        # On some platforms a private chat goes by its reader's id until they write.
        names = {place.chat, self.audiences.reader_of(run, place)}
        if run.requester in names:
            return
        words = self.words(place)
        for message, chats in self._earlier:
            is_read_there = run.origin and (run.origin.chat, run.origin.thread) == (place.chat, place.thread)
            if names.isdisjoint(chats) and not is_read_there:
                card = wording.for_operators(words, run, message)
                quietly = Recipient(place, is_silent=True)
                copy = addressed(run, quietly, words, [card], under=self.under, question_id=message.id)
                yield copy.model_copy(update={"unless_in": to.unless_in})

    @cached_property
    def _earlier(self) -> list[tuple[Event, list[str]]]:
        """The requester's messages since any earlier takeover, oldest first, each with the chats that have it."""
        latest = events.latest_of_kinds(self.tx, self.run.id, _OF_A_CONVERSATION, MOST_EARLIER, self.event.id)
        since = takewhile(lambda each: each.kind is not EventKind.HANDED_BACK, latest)
        theirs = [each for each in since if each.actor == self.run.requester and _may_be_caught_up(each)]
        return [(each, message_links.chats_with(self.tx, each.id)) for each in reversed(theirs)]

    def _was_written_in(self, message: Event, place: Place, parents: list[str]) -> bool:
        """Their thread may hang from one of `parents`. A slash command leaves no message for anyone to read."""
        origin = Origin(**message.detail["origin"]) if message.detail["origin"] else None
        if not origin or origin.private or not origin.ref:
            return False
        return origin.chat == place.chat and origin.thread in (place.thread, *parents)

    def _is_in_its_thread(self, message: Event, place: Place) -> bool:
        top_posts = message_links.of_question(self.tx, place.chat, self.under or 0)
        return self._was_written_in(message, place, [each.ref for each in top_posts])

    def _where_its_writer_reads(self, message: Event) -> list[Place]:
        origin = message.detail["origin"]
        if not origin:
            return self.theirs
        return [place for place in self.theirs if place.chat == origin["chat"]] or [
            Place(origin["chat"], origin["thread"])
        ]


class PassedOnRouter(ConversationRouter):
    """A message is not repeated where it was written, unless it is a reply or has to mention its reader."""

    def messages(self) -> Iterator[Outgoing]:
        if not self._is_to_operators:
            yield from self._to_requester()
            yield from self._for_colleagues()
        elif self.event.detail.get("hold") != 0:  # With 0 there is no thread yet, so it follows the takeover's card.
            for place in self._may_lack_some(self.theirs):
                yield from self._earlier_for(Recipient(place))
            yield from self.to_each(self._recipients, self._worded, under=self.under, question_id=self.event.id)

    @property
    def is_read_where_written(self) -> bool:
        return any(map(self._shows_it, self._places))

    @property
    def is_repeated_where_written(self) -> bool:
        return any(self._shows_it(each.place) for each in self._recipients)

    @property
    def _is_to_operators(self) -> bool:
        return bool(self.event.detail["to"] == "operators")

    @property
    def _is_reply(self) -> bool:
        return bool(self.event.detail.get("is_reply"))

    def _to_requester(self) -> list[Outgoing]:
        if self.run.guest_origin:
            words = self.audiences.words_for_guest(self.run, self.now)
            copies = [to_guest(self.run, words, wording.for_guest(words, self.event))] if self._is_reply else []
        else:
            copies = list(self.to_each(self._recipients, self._worded))
        if copies and (self._is_reply or not self.is_read_where_written):
            # If their own chat cannot be reached, it is the private copy that counts.
            min(copies, key=lambda each: bool(outbox.dead_chat(self.tx, each.chat))).delivers = self.event.id
        return copies

    def _for_colleagues(self) -> Iterator[Outgoing]:
        run, message = self.run, self.event
        if not self._is_reply:
            thread = besides(self.audiences.of_takeover(run), self._places)
            unseen = [place for place in thread if not self._is_in_its_thread(message, place)]
            yield from self.to(unseen, partial(wording.from_operator, message=message), under=self.under)
            return
        for place in distinct(self.theirs + self._where_its_writer_reads(message)):
            origin = message.detail["origin"] or {}
            is_own = origin.get("private") and origin["chat"] == place.chat
            is_shown = is_own or self._is_in_its_thread(message, place) or not besides([place], self._places)
            worded = partial(wording.sending, run=run, reply=message, is_shown=bool(is_shown))
            yield from self.to([place], worded, under=self.under, question_id=message.id)

    @cached_property
    def _places(self) -> list[Place]:
        return self.theirs if self._is_to_operators else self.audiences.of_run(self.run)

    @cached_property
    def _recipients(self) -> list[Recipient]:
        """Until the run is claimed nobody in particular must reply, and the operators have their reminders."""
        run = self.run
        readers = (
            [self.audiences.owner_of(run)] if self._is_to_operators else holders(self.people, REQUESTER, run.requester)
        )
        found = self.reaching(self._places, [each for each in readers if each and self._places])
        is_away = partial(has_looked_away, self.tx, self.event)
        found = [replace(each, mentioned=tuple(filter(is_away, each.mentioned))) for each in found]
        return [each for each in found if self._is_reply or each.mentioned or not self._shows_it(each.place)]

    def _shows_it(self, place: Place) -> bool:
        if self._is_to_operators:
            return self._is_in_its_thread(self.event, place)
        card = cards.find(self.tx, self.run.id)
        return self._was_written_in(self.event, place, [card.ref] if card and card.ref else [])

    def _worded(self, words: Words, mentioned: Sequence[str]) -> Card:
        run, message = self.run, self.event
        card = (
            wording.for_operators(words, run, message)
            if self._is_to_operators
            else wording.from_operator(words, message)
        )
        return mentions.closing(words, mentioned, "mention.message", card)


class DeliveryRouter(ConversationRouter):
    """An edit notifies nobody, so a failure gets a message of its own, and so does the delivery that outdates one."""

    def messages(self) -> Iterator[Outgoing]:
        message = events.find(self.tx, self.event.detail["message"])
        assert message, "an outcome is recorded after its message"
        if message.detail.get("is_reply"):
            yield self.update(message.id)
        has_failed = self.event.kind is EventKind.UNDELIVERED
        if not has_failed and outcomes_of(self.tx, message)[:1] in ([], [self.event]):
            # A terminal cannot change what it has printed, and shows an edit in full only where a guest is played.
            printed = [place for place in self._where_its_writer_reads(message) if place.platform == TERMINAL]
            if message.detail.get("is_reply") and not self.run.guest_origin:
                yield from self.to(printed, partial(wording.report, run=self.run, reply=message, outcomes=[self.event]))
            return

        def worded(words: Words, mentioned: Sequence[str]) -> Card:
            card = wording.outcome(words, self.run, message, self.event)
            return mentions.closing(words, mentioned, "mention.undelivered", card)

        # In the requester's own chat it would only wait behind the message that it is about.
        own_chat = self.audiences.of_run(self.run) if has_failed and self.event.detail["cause"] != "refused" else []
        to = self.reaching(besides(self._where_its_writer_reads(message), own_chat), [message.actor] * has_failed)
        yield from self.to_each(to, worded, under=message.detail["hold"] or None)
