"""Stopping runs and taking them over, from chat."""

import re

from handrail.adapters.messages import Card, Message, Place, Press
from handrail.bot.conversation.attachments import uploads_of
from handrail.bot.conversation.commands.base import Control, asker, confirm, is_at_hand, is_confirmation
from handrail.bot.conversation.commands.status import may_be_listed
from handrail.bot.conversation.control_words import Unreadable, puts_it_off, split_send_all, unquoted
from handrail.bot.conversation.free_text import FreeText
from handrail.bot.conversation.parser import Verb, fold
from handrail.bot.conversation.target import LISTED, here
from handrail.bot.conversation.turn import Response, Turn
from handrail.bot.wording import notices, resources
from handrail.bot.wording.catalogue import clip
from handrail.bot.wording.layout import note, paragraphs
from handrail.runtime.errors import ControlRefused
from handrail.runtime.ids import run_name, run_number
from handrail.runtime.roles import OPERATOR
from handrail.runtime.runtime import Runtime
from handrail.runtime.status import Status
from handrail.storage.records.runs import Origin, RunRecord, State
from handrail.storage.store import Store
from handrail.storage.tables import runs
from handrail.storage.transaction import Tx

CONFIRM_WITHIN = 600


class Operating:
    def __init__(self, store: Store, runtime: Runtime, free_text: FreeText) -> None:
        self._free_text = free_text
        self._store = store
        self._runtime = runtime
        self.controls: dict[Verb, Control] = {
            Verb.STOP: self._stop,
            Verb.TAKEOVER: self._takeover,
            Verb.CLAIM: self._claim,
            Verb.ASSIGN: self._assign,
            Verb.RELEASE: self._release,
            Verb.NOTE: self._note,
            Verb.TELL: self._tell,
            Verb.HANDBACK: self._hand_back,
        }

    async def stop_all(self, turn: Turn) -> Response:
        """For an operator. The button that confirms it works once, and not for long."""
        words, incoming = turn.words, turn.incoming
        if not isinstance(incoming, Press):
            if not (found := await self._store.read(runs.stoppable)):
                return Response(note(words("stop.nothing")))
            named = await self._store.read(lambda tx: [run for run in found if may_be_listed(tx, turn, run)][:LISTED])
            lines = [f"{run_name(run.id)} · {clip(run.goal, 60)}" for run in named]
            more = words("runs.more_waiting", count=len(found) - len(named)) if 0 < len(named) < len(found) else ""
            button = words.button(words("button.stopall"), Verb.STOPALL, f"@{int(words.now)}")
            return Response(
                Card(body=paragraphs(words("stop.confirm_all", count=len(found)), [*lines, more]), buttons=(button,))
            )
        if not 0 <= words.now - int(turn.command.rest.removeprefix("@")) <= CONFIRM_WITHIN:
            return Response(note(words("stop.all_expired")))
        offer = f"stop all:{incoming.place.chat}:{incoming.ref}"
        if not (stopped := await self._runtime.stop_all(actor=incoming.sender, request_id=offer)):
            return Response(note(words("stop.all_repeated")))
        text = words("stop.all", count=len(stopped), names=words.names(stopped[:LISTED], len(stopped)))
        return Response(note(text, buttons=(words.command_button("runs"),)))

    async def pass_on(self, turn: Turn, run: RunRecord) -> Response:
        assert isinstance(turn.incoming, Message), "only what is typed is passed on"
        return await self._tell(turn, await self._runtime.status(run_name(run.id)), turn.incoming.text)

    async def _stop(self, turn: Turn, run: Status, _: str) -> Card | Response:
        if run.state is State.FAILED and turn.command.run is None:
            return note(turn.words("stop.nothing"))
        can_stop = run.state.live and run.state is not State.HELD and not run.stopping
        if can_stop and not (turn.command.sure and is_at_hand(turn, run)):
            return confirm(turn, run, turn.words.command_button("stop", run.id))
        await self._runtime.stop(run.id, origin=_elsewhere(turn, run), **asker(turn))
        return _told_by_notice(run)

    async def _takeover(self, turn: Turn, run: Status, reason: str) -> Card | Response:
        can_be = not run.state.final and run.state is not State.HELD
        if can_be and not (turn.command.sure and is_at_hand(turn, run)):
            return confirm(turn, run, turn.words.command_button("takeover", run.id))
        await self._runtime.takeover(run.id, reason, origin=_elsewhere(turn, run), **asker(turn))
        return _told_by_notice(run)

    async def _claim(self, turn: Turn, run: Status, text: str) -> Card | Response:
        if run.state is State.HELD and (text or not turn.command.sure):
            return confirm(turn, run, turn.words.command_button("claim", run.id))
        await self._runtime.claim(run.id, origin=turn.origin, **asker(turn))
        return _told_by_notice(run)

    async def _assign(self, turn: Turn, run: Status, text: str) -> None:
        await self._runtime.assign(run.id, _person(turn, text), origin=turn.origin, **asker(turn))

    async def _release(self, turn: Turn, run: Status, text: str) -> Card | Response | None:
        resource = next((name for name in run.resources if fold(name) == fold(unquoted(text)).strip(" .。")), None)
        if not resource and run.owner and (text or not turn.command.sure):
            return confirm(turn, run, turn.words.command_button("release", run.id))
        if not resource and run.resources and not run.owner and not text:
            return note(resources.holding(turn.words, run), resources.how_to_free(turn.words, run))
        await self._runtime.release(run.id, resource or text or None, **asker(turn))
        if resource and run.chat not in turn.viewer.chats and run.owner != turn.incoming.sender:
            freed = note(turn.words("resource.freed", name=resource, run=run.id))
            return Response(freed, run_number(run.id), acted=True)
        return None

    async def _note(self, turn: Turn, run: Status, text: str) -> Response:
        if not text:
            raise Unreadable
        await self._runtime.note(run.id, text, **asker(turn))
        return Response(note(turn.words("takeover.noted", run=run.id)), run_number(run.id), acted=True)

    async def _tell(self, turn: Turn, run: Status, text: str) -> Response:
        words, incoming, number = turn.words, turn.incoming, run_number(run.id)
        without_files = words("takeover.no_files") if uploads_of(turn) else ""
        if not text.strip():
            return Response(note(without_files or words("usage.tell", run=run.id)), number)
        try:
            await self._runtime.tell(run.id, text, origin=turn.origin, **asker(turn))
        except ControlRefused:
            return Response(note(words("message.too_late", run=run.id)), number)
        record = await self._store.read(lambda tx: runs.get(tx, number))
        if not record.hold or record.hold.handed_back:
            is_plea = turn.command.verb in (Verb.STOP, Verb.TAKEOVER)
            offer = (words.command_button(turn.command.verb, run.id),) if is_plea else ()
            lines = notices.what_became_of_it(words, run, listens=self._free_text.listens(record))
            card = note(*lines, without_files, words("told.not_stopped") * is_plea, buttons=offer)
            return Response(card, number, acted=True)
        if incoming.sender == run.requester != run.owner:
            passed = (
                words("takeover.passed", who=words.person(run.owner))
                if run.owner
                else words("takeover.passed_unclaimed")
            )
        else:
            passed = (
                words("takeover.passed", who=words("who.requester"))
                if run.chat
                else words("takeover.no_chat", run=run.id)
            )
        is_plea = turn.command.verb in (Verb.STOP, Verb.RESUME)
        return Response(
            note(words("takeover.only_they", run=run.id) * is_plea, passed, without_files), number, acted=True
        )

    async def _hand_back(self, turn: Turn, run: Status, text: str) -> Card | None:
        send_all, text = split_send_all(text)
        if is_confirmation(turn, run, text):
            text = ""
        elif run.state is State.HELD and (not turn.command.sure or puts_it_off(text)):
            return confirm(turn, run, turn.words.command_button("handback", run.id, f"@{run.revision}"))
        await self._runtime.handback(run.id, unquoted(text), send_all=send_all, **asker(turn))
        return None


def is_talk(turn: Turn) -> bool:
    """It has no command word."""
    command = turn.command
    return bool(turn.viewer.roles) and (command.plain or (command.verb is Verb.HELP and bool(uploads_of(turn))))


def held_run_meant(tx: Tx, turn: Turn) -> RunRecord | None:
    """The run, if this talk is between its requester and its operators."""
    incoming = turn.incoming
    nearby = turn.thread.runs or (
        [run for run in here(tx, turn.viewer, LISTED) if run.state.live] if turn.addressed else []
    )
    if len(nearby) != 1 or not (hold := nearby[0].hold) or hold.handed_back or nearby[0].state.final:
        return None
    run, command = nearby[0], turn.command
    if not command.sure or command.verb in (Verb.OTHER, Verb.HELP):
        return run if incoming.sender in (run.requester, hold.owner) else None
    # The owner's "still working on it" is for the requester, and the requester's "cancel it" is the owner's to hear.
    if incoming.sender == hold.owner != run.requester:
        return run if command.verb in (Verb.STATUS, Verb.HISTORY) else None
    is_plea = command.verb in (Verb.STOP, Verb.RESUME) and run.state is State.HELD and OPERATOR not in turn.viewer.roles
    return run if is_plea and incoming.sender == run.requester else None


def _elsewhere(turn: Turn, run: Status) -> Origin | None:
    """Where it was asked from, unless that is the run's own private chat under its other id."""
    return None if turn.incoming.private and run.chat == turn.incoming.sender else turn.origin


def _told_by_notice(run: Status) -> Response:
    return Response(run_id=run_number(run.id), acted=True)


def _person(turn: Turn, text: str) -> str:
    """As `whoami` gives it, or `me`, or a Slack mention."""
    typed = re.sub(r"^(to\b|给|給)\s*", "", fold(text).strip(" .。"))
    if typed in ("me", "myself", "我", "自己"):
        return turn.incoming.sender
    platform, _, native = typed.removeprefix("@").rpartition(":")
    if not re.fullmatch(r"[\w+.-]+", native):
        raise Unreadable
    platform = platform.strip() or Place(turn.incoming.sender).platform
    return f"{platform}:{native.upper() if platform == 'slack' else native}"
