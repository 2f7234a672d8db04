"""Stores each message before the platform is told that it arrived, then handles it once, in its chat's order."""

import asyncio
import logging
from collections import Counter
from collections.abc import AsyncIterator, Collection
from contextlib import aclosing, asynccontextmanager, nullcontext, suppress
from dataclasses import asdict, replace
from functools import partial
from typing import Any, NamedTuple

from handrail.adapters.adapter import FieldErrors
from handrail.adapters.messages import Card, Message, Place, Press, Submission
from handrail.bot.access.directory_keeper import DirectoryKeeper
from handrail.bot.access.membership import Membership
from handrail.bot.access.people import People
from handrail.bot.conversation import joining, summary
from handrail.bot.conversation.forms.replies import form_meant, is_in_its_thread
from handrail.bot.conversation.guest_limits import GuestLimits
from handrail.bot.conversation.guest_turns import GuestTurns
from handrail.bot.conversation.joining import Send
from handrail.bot.conversation.limits import RepliesToStrangers
from handrail.bot.conversation.membership import chats_to_confirm, with_caveat
from handrail.bot.conversation.registry import COMMANDS
from handrail.bot.conversation.router import Router, is_a_question, is_heard, opens_a_dialog
from handrail.bot.conversation.turn import Response, Turn
from handrail.bot.delivery import settling
from handrail.bot.delivery.chat_workers import ChatWorkers
from handrail.bot.delivery.move_finder import MoveFinder
from handrail.bot.delivery.moves import in_present_chat
from handrail.bot.delivery.outbox_worker import OutboxWorker
from handrail.bot.delivery.payloads import pack
from handrail.bot.delivery.relay import Relay
from handrail.bot.wording.layout import note
from handrail.runtime.base.clock import Alarm, Clock
from handrail.runtime.ids import run_name
from handrail.storage.errors import StorageError
from handrail.storage.records.chats import MessageLink, Outgoing, Purpose
from handrail.storage.store import Store
from handrail.storage.tables import conversations, forms, guests, inbox, message_links, outbox, shared_chats
from handrail.storage.transaction import Notification, Operation, Tx

log = logging.getLogger(__name__)

FORM_STORED_WITHIN = 1.0
"""The platform is waiting for the answer to a submission, so this is short."""


class _Duplicate(Exception):
    """Another process has stored or handled the message meanwhile."""


class _Begun(NamedTuple):
    turn: Turn
    to_confirm: list[str]
    """The shared chats whose runs its sender may see, if the platform confirms that they are in them."""


class Inbox:
    def __init__(
        self,
        store: Store,
        clock: Clock,
        people: People,
        router: Router,
        relay: Relay,
        outbox_worker: OutboxWorker,
        membership: Membership,
        directory_keeper: DirectoryKeeper,
        guest_limits: GuestLimits | None,
        move_finder: MoveFinder,
        *,
        beside_task_code: bool,
    ) -> None:
        self._store = store
        self._clock = clock
        self._people = people
        self._router = router
        self._relay = relay
        self._outbox_worker = outbox_worker
        self._move_finder = move_finder
        self._membership = membership
        self._directory_keeper = directory_keeper
        self._guest_limits = guest_limits
        self._is_beside_task_code = beside_task_code
        self._turns = GuestTurns(guest_limits.messages_a_minute if guest_limits else None)
        self._replies_to_strangers = RepliesToStrangers()
        self._arriving: Counter[str] = Counter()
        self._started_at = clock.now()
        self._hurried: Counter[str | None] = Counter()
        self._awaiting_parts: dict[str, Alarm] = {}
        self._workers = ChatWorkers("Answering a chat", clock, self._work_through)

    async def accept(self, incoming: Message | Press) -> FieldErrors | None:
        """Returns once the message is durable. Talk that cannot be for the bot is not stored, nor a faulty form.

        Nor is a message from a guest who is blocked, or has reached a limit.
        """
        chat = incoming.place.chat
        if self._guest_limits and not await self._guest_limits.takes(incoming, self._clock.now()):
            return None
        if isinstance(incoming, Submission) and (errors := await self._check(incoming)):
            return errors
        if isinstance(incoming, Message):
            if not incoming.addressed and not await self._store.quick_read(partial(_is_worth_storing, incoming)):
                return None
            if incoming.kind == "edited":
                incoming = await self._store.quick_read(partial(joining.with_id_of_its_own, incoming))
            incoming = joining.clipped(incoming)
            if incoming.part and self._router.awaits_a_forward(incoming):
                incoming = replace(incoming, part=replace(incoming.part, is_followed=True))
        now, is_next = self._clock.now(), chat not in self._arriving and not self._is_worth_a_commit_first
        is_a_guests = self._is_a_guests(incoming)
        self._arriving[chat] += 1
        try:
            with nullcontext() if is_a_guests else self._turns.of_staff():
                may_skip_the_queue = is_next and self._workers.is_open and not is_a_guests
                if not (may_skip_the_queue and await self._answer_at_once(incoming, now)):
                    await self._store.write(partial(_store, incoming, asdict(incoming), now))
        finally:
            self._arriving[chat] -= 1
            if not self._arriving[chat]:
                del self._arriving[chat]
        return None

    @property
    def _is_worth_a_commit_first(self) -> bool:
        """Whether an answer would miss what this process's runs have just done. Under load it always would."""
        return self._is_beside_task_code and self._store.is_about_to_settle and not self._turns.are_guests_busy

    def _is_a_guests(self, incoming: Message | Press) -> bool:
        return incoming.private and self._people.is_guest(incoming.sender)

    async def _check(self, submission: Submission) -> FieldErrors:
        # A form is stored only after its dialog has opened, and the submission may arrive in between.
        with suppress(TimeoutError):
            async with asyncio.timeout(FORM_STORED_WITHIN):
                await self._workers.idle(submission.place.chat)
        return await self._store.read(partial(self._errors, submission))

    def _errors(self, submission: Submission, tx: Tx) -> FieldErrors:
        return {} if inbox.has(tx, submission.id) else self._router.field_errors(tx, submission, self._clock.now())

    @asynccontextmanager
    async def running(self, platforms: Collection[str]) -> AsyncIterator[None]:
        self._started_at = self._clock.now()
        async with aclosing(self._membership), self._workers:
            with self._store.listening(Notification.INBOX, partial(self._kick, platforms)):
                await self.look_for_work(platforms)
                yield

    async def look_for_work(self, platforms: Collection[str]) -> None:
        """Find the messages that were stored before this start, or by another gateway."""
        for chat in await self._store.read(inbox.waiting_chats):
            self._kick(platforms, chat)

    def _kick(self, platforms: Collection[str], chat: str) -> None:
        if Place(chat).platform in platforms:
            self._workers.kick(chat)

    def problem(self) -> str | None:
        return self._workers.supervisor.problem()

    async def idle(self, chat: str | None) -> None:
        """Returns once each message so far is handled, so none of them waits for a further part."""
        self._hurried[chat] += 1
        try:
            for alarm in self._awaiting_parts.values():
                alarm.ring()
            await self._workers.idle(chat)
        finally:
            self._hurried -= Counter([chat])

    async def _answer_at_once(self, incoming: Message | Press, now: float) -> bool:
        """A question with nothing ahead of it is stored in the same commit as its answer, which halves the wait.

        So is a click that opens a dialog, which the platform allows for only a moment.
        """

        def begin(tx: Tx) -> _Begun | None:
            is_next = not inbox.next_in(tx, incoming.place.chat) and not inbox.has(tx, incoming.id)
            if not is_next or joining.may_be_a_part(incoming, tx) or self._move_finder.earlier_ids(incoming, tx):
                return None
            return self._begin(tx, incoming, now)

        begun = await self._store.quick_read(begin)
        if not begun or not self._router.is_quick(begun.turn):
            return False
        # The platform is waiting to hear that the message arrived, so it must not be asked who is in which chat first.
        if not self._membership.knows(incoming.sender, begun.to_confirm):
            return False

        def store(tx: Tx) -> None:
            if not _store(incoming, None, now, tx):
                raise _Duplicate

        with suppress(_Duplicate):
            await self._handle(begun, store)
        return True

    async def _work_through(self, chat: str, alarm: Alarm) -> None:
        while send := await self._next_send(chat, alarm):
            incoming = send.incoming
            if not self._is_a_guests(incoming):
                with self._turns.of_staff():
                    await self._take_turn(send)
                continue
            standing = await self._store.quick_read(partial(guests.standing_of, guest=incoming.sender))
            async with self._turns.of_guest(standing, has_files=isinstance(incoming, Message) and bool(incoming.files)):
                await self._take_turn(send)

    async def _next_send(self, chat: str, alarm: Alarm) -> Send | None:
        self._awaiting_parts[chat] = alarm
        try:
            while True:
                now = None if self._hurried[chat] or self._hurried[None] else self._clock.now()
                find = partial(joining.next_send, chat=chat, now=now, started_at=self._started_at)
                found = await self._store.quick_read(find)
                if found is None or isinstance(found, Send):
                    return found
                await alarm.wait(until=found)
        finally:
            del self._awaiting_parts[chat]

    async def _take_turn(self, send: Send) -> None:
        incoming = send.incoming

        def begin(tx: Tx) -> _Begun | None:
            # Talk is stored if a further part might have addressed the bot.
            is_talk = isinstance(incoming, Message) and not (incoming.addressed or _may_be_for_the_bot(incoming, tx))
            return None if is_talk else self._begin(tx, incoming, send.received_at)

        await self._move_finder.look_before(incoming)
        with suppress(_Duplicate):
            # It may have been stored before the block.
            if send.is_refused_already or self._people.is_blocked(incoming.sender):
                await self._store.write(partial(_mark_handled, send, True))
            elif begun := await self._store.quick_read(begin):
                await self._handle(begun, partial(_mark_handled, send, is_heard(begun.turn)))
            else:
                await self._store.write(partial(_mark_handled, send, False))

    def _begin(self, tx: Tx, incoming: Message | Press, received_at: float) -> _Begun:
        turn = self._router.begin(tx, in_present_chat(tx, incoming), received_at)
        return _Begun(turn, [] if opens_a_dialog(turn) else chats_to_confirm(tx, turn, self._membership))

    async def _respond(self, begun: _Begun) -> tuple[Turn, Response]:
        turn, incoming = begun.turn, begun.turn.incoming
        self._directory_keeper.note(incoming)
        confirmed = await self._membership.confirm(incoming.sender, begun.to_confirm)
        if confirmed.chats:  # What the message means may depend on which runs its sender can see.
            again = partial(self._router.begin, incoming=incoming, received_at=turn.received_at)
            turn = await self._store.quick_read(partial(again, member_of=confirmed.chats))
        try:
            response = await self._router.respond(turn)
        except StorageError:
            raise
        except Exception:
            log.exception("Cannot handle a message in %s", incoming.place.chat)
            response = Response(note(turn.words("message.broke")))
        if not confirmed.is_complete and (is_a_question(turn) or turn.command.run is not None):
            response = with_caveat(turn, response)
        return turn, response if self._may_post(turn, response.reply) else replace(response, reply=None)

    def _may_post(self, turn: Turn, reply: Card | None) -> bool:
        if reply is None or turn.viewer.roles or turn.incoming.private:
            return True
        if COMMANDS[turn.command.verb].role is None:
            return self._replies_to_strangers.may_reply(turn.incoming, reply, turn.received_at)
        return self._replies_to_strangers.may_refuse(turn.incoming, turn.received_at)

    async def _handle(self, begun: _Begun, mark_handled: Operation[None]) -> None:
        turn, response = await self._respond(begun)
        if response.acted:
            # Its notices come before the reply to the next message.
            await self._relay.drain_for(response.run_id)
        # The reply is queued in the transaction that marks the message handled, so there is exactly one.
        reply = _reply(turn, response.reply, response) if response.reply else None
        queue_reply = self._outbox_worker.queuing(reply) if reply else None
        await self._store.write(partial(_conclude, mark_handled, queue_reply, turn, response))


def _store(incoming: Message | Press, payload: dict[str, Any] | None, now: float, tx: Tx) -> bool:
    """Return False for a message that has been seen before."""
    chat = incoming.place.chat
    # Someone can write to us there, so we can probably write back.
    for reachable in (chat, incoming.sender) if incoming.private else (chat,):
        outbox.revive(tx, reachable)
    return inbox.add(tx, incoming.id, chat, payload, now, sender=incoming.sender, trace=joining.trace_of(incoming))


def _mark_handled(send: Send, is_for_bot: bool, tx: Tx) -> None:
    if not send.mark_handled(tx, is_for_bot=is_for_bot):
        raise _Duplicate


def _is_worth_storing(message: Message, tx: Tx) -> bool:
    return _may_be_for_the_bot(message, tx) or joining.may_be_a_part(message, tx)


def _may_be_for_the_bot(message: Message, tx: Tx) -> bool:
    """Whether it is in the thread of a run, or of a form that its sender has open."""
    message = in_present_chat(tx, message)
    chat, parents = message.place.chat, {message.reply_to, message.place.thread} - {"", message.ref}
    if parents and (form := form_meant(tx, message)) and is_in_its_thread(tx, message, form):
        return True
    # The message that starts the run may be just ahead of this one, not yet handled.
    return any(message_links.of_message(tx, chat, ref, 1) for ref in parents) or bool(
        parents and inbox.next_in(tx, chat)
    )


def _reply(turn: Turn, card: Card, response: Response) -> Outgoing:
    incoming = turn.incoming
    return Outgoing(
        chat=incoming.place.chat,
        thread=incoming.place.thread,
        reply_to="" if incoming.private else incoming.ref,
        purpose=Purpose.REPLY,
        run_id=response.run_id,
        question_id=response.question_id,
        person="" if incoming.private else incoming.sender,
        language=turn.words.language,
        payload=pack(*response.ahead, card),
        created_at=turn.words.now,
        to_guest=turn.viewer.is_guest,
    )


def _conclude(
    mark_handled: Operation[None], queue_reply: Operation[None] | None, turn: Turn, response: Response, tx: Tx
) -> None:
    incoming, place = turn.incoming, turn.incoming.place
    mark_handled(tx)
    if response.settles and incoming.ref and isinstance(incoming, Press):
        settling.after_press(tx, incoming, turn.viewer.chats, response.settles, turn.words)
    for write in filter(None, [queue_reply, response.then]):
        write(tx)
    for chat, card in response.elsewhere:
        when = {"language": turn.words.language, "created_at": turn.words.now}
        outbox.add(tx, Outgoing.model_validate({"chat": chat, "purpose": Purpose.NOTICE, "payload": pack(card)} | when))
    if response.form:
        forms.save(tx, response.form)
    elif response.closes_form:
        forms.remove(tx, response.closes_form)
        outcome = "started" if response.started else "submitted" if response.acted else "closed"
        settling.after_form(tx, response.closes_form, outcome, turn.words.now, run=run_name(response.run_id or 0))
    if turn.viewer.is_guest and turn.words.language != turn.conversation.language:
        conversations.save(tx, turn.conversation.model_copy(update={"language": turn.words.language}))
    if turn.viewer.is_guest:
        guests.note_chat(tx, place.chat, incoming.sender, turn.received_at)
    if turn.viewer.roles and (response.reply or response.acted):
        conversations.save(tx, summary.after(turn, response))
        if incoming.private:
            guests.forget_chat(tx, place.chat)  # They may have begun as a guest.
            shared_chats.note_confirmed(tx, incoming.sender, turn.viewer.member_of, turn.received_at)
        else:
            shared_chats.note_visit(tx, incoming.sender, place.chat, turn.received_at)
    if response.run_id is not None:
        started = response.started or COMMANDS[turn.command.verb].starts_a_run
        for ref in {incoming.ref if isinstance(incoming, Message) else "", place.thread if started else ""} - {""}:
            message_links.add(
                tx,
                MessageLink(chat=place.chat, thread=place.thread, ref=ref, run_id=response.run_id, at=turn.received_at),
            )
