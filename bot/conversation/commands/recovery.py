"""Controls from chat. The runtime decides who may and whether it can; this reads the words and says what came of it."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from handrail.adapters.messages import Card, Press
from handrail.bot.conversation.arguments import BadArguments, parse_arguments, plain_value
from handrail.bot.conversation.attachments import Attachments, BadAttachment
from handrail.bot.conversation.commands.base import Control, asker, confirm, is_at_hand, is_confirmation
from handrail.bot.conversation.commands.status import pick_one
from handrail.bot.conversation.commands.takeovers import Operating
from handrail.bot.conversation.control_words import (
    Unreadable,
    is_unsure,
    puts_it_off,
    read_raise,
    read_resolution,
    split_revision,
    unquoted,
)
from handrail.bot.conversation.parser import FOR_HELD_RUNS, Verb
from handrail.bot.conversation.target import choose
from handrail.bot.conversation.turn import Response, Turn
from handrail.bot.delivery.audiences import Audiences
from handrail.bot.wording import budgets, inputs, next_steps
from handrail.bot.wording.actions import effects_of
from handrail.bot.wording.catalogue import clip
from handrail.bot.wording.layout import note, paragraphs
from handrail.bot.wording.status import in_whose_hands, state_with_age, title
from handrail.runtime.errors import ControlRefused, InvalidInput, NotAllowed, RequestRefused, UnknownTask
from handrail.runtime.ids import run_name, run_number
from handrail.runtime.runtime import Runtime
from handrail.runtime.status import Status
from handrail.runtime.task import Task
from handrail.storage.records.actions import ActionState
from handrail.storage.records.runs import Cause, RunRecord, State
from handrail.storage.store import Store
from handrail.storage.tables import calls, runs

REWIND_BUTTONS = 6

_TO = re.compile(r"^(?:(?:to|at|from)\b|[到至从從])\s*=?\s*", re.IGNORECASE)
_THE_START = ("start", "the start", "开头", "開頭")
_BOTH = re.compile(r"(?:^|\s)(?:both|并行|並行)$", re.IGNORECASE)
_FIRST_INPUT = re.compile(r"(?:^|\s)[^\W\d][\w-]*\s*[=＝]")


class Controls:
    def __init__(
        self,
        store: Store,
        runtime: Runtime,
        tasks: Mapping[str, Task],
        attachments: Attachments,
        audiences: Audiences,
        operating: Operating,
    ) -> None:
        self._audiences = audiences
        self._store = store
        self._runtime = runtime
        self._tasks = tasks
        self._attachments = attachments
        self._controls: dict[Verb, Control] = operating.controls | {
            Verb.RESUME: self._resume,
            Verb.RESOLVE: self._resolve,
            Verb.RECHECK: self._recheck,
            Verb.BUDGET: self._budget,
            Verb.REWIND: self._rewind,
            Verb.FORK: self._fork,
            Verb.CLOSE: self._close,
        }

    async def apply(self, turn: Turn) -> Response:
        words, command = turn.words, turn.command
        # What follows a command word is its arguments. Nor does "pause" say which run is meant, whatever their goals.
        searching = turn if command.plain and not command.sure else replace(turn, command=replace(command, rest=""))
        chosen = await self._store.read(lambda tx: choose(tx, searching))
        if len(chosen) != 1:
            return Response(await self._ask_which(turn, chosen))
        run = await self._runtime.status(run_name(chosen[0].id))
        try:
            instead = await self._controls[command.verb](turn, run, "" if command.plain else command.rest.strip())
        except Unreadable:
            instead = note(words(f"usage.{command.verb}", run=run.id), words("control.nothing_changed"))
        except NotAllowed as error:
            instead = note(self._who_may(turn, run, error))
        except RequestRefused as error:
            instead = await self._refusal(turn, run, error)
        if instead:
            return instead if isinstance(instead, Response) else Response(instead, chosen[0].id)
        record = await self._store.read(lambda tx: runs.get(tx, chosen[0].id))
        is_owners = command.verb in FOR_HELD_RUNS or (record.hold and record.hold.owner == turn.incoming.sender)
        is_told_to_owner = is_owners and command.verb not in (Verb.RESUME, Verb.RECHECK, Verb.REWIND)
        told = self._audiences.of_run(record) + (self._audiences.of_owner(record) if is_told_to_owner else [])
        hears_notice = any(place.chat in turn.viewer.chats for place in told)
        done = words("notice.resumed" if command.verb is Verb.RESUME else "control.recorded", run=run.id)
        return Response(None if hears_notice else note(done), chosen[0].id, acted=True)

    async def _resume(self, turn: Turn, run: Status, _: str) -> Card | None:
        if run.state in next_steps.RESUMABLE and not (turn.command.sure and is_at_hand(turn, run)):
            return confirm(turn, run, turn.words.command_button("resume", run.id))
        await self._runtime.resume(run.id, **asker(turn))
        return None

    async def _resolve(self, turn: Turn, run: Status, text: str) -> Card | None:
        if not text and run.unsettled:
            return _with_way_out(turn, run, title(run))
        if not text:
            raise ControlRefused("nothing_unknown", run.id)
        if not is_at_hand(turn, run):
            raise Unreadable
        said = read_resolution(text)
        await self._runtime.resolve(
            run.id, said.action, said.outcome, said.receipt, attempt=said.attempt, **asker(turn)
        )
        return None

    async def _recheck(self, turn: Turn, run: Status, text: str) -> Card | None:
        if text or not (turn.command.sure and is_at_hand(turn, run)):
            return confirm(turn, run, turn.words.command_button("recheck", run.id))
        await self._runtime.recheck(run.id, **asker(turn))
        return None

    async def _budget(self, turn: Turn, run: Status, text: str) -> Card | None:
        words, budget = turn.words, run.budget
        if not text:
            standing = budgets.line(words, run)
            return note(title(run), standing or words("budget.none"), standing and words("usage.budget", run=run.id))
        if not is_at_hand(turn, run):
            raise Unreadable
        present = dict(budget) | {"deadline": max((budget.deadline or 0) - words.now, 0)}
        wanted: dict[str, Any] = {
            name: more.amount + (present[name] or 0) * more.is_added for name, more in read_raise(text).items()
        }
        await self._runtime.budget(run.id, **wanted, **asker(turn))
        return None

    async def _rewind(self, turn: Turn, run: Status, text: str) -> Card | None:
        if run.reporter or run.state.final:
            raise ControlRefused("reported" if run.reporter else "final", run.id, state=run.state)
        for action in run.unsettled:
            if action.state is ActionState.UNKNOWN:
                raise ControlRefused("outcome_unknown", run.id, action=action.name)
        if not text or not is_at_hand(turn, run):
            return await self._offer_steps(turn, run)
        if is_confirmation(turn, run, text):
            sequence = int(split_revision(text)[1] or 0)
            call = await self._store.read(lambda tx: calls.finished_as(tx, run_number(run.id), sequence))
            to = f"{call.name}#{call.occurrence + 1}" if call else None
        else:
            to = await self._step_named(run, text)
        await self._runtime.rewind(run.id, to, **asker(turn))
        return None

    async def _fork(self, turn: Turn, run: Status, text: str) -> Card | Response:
        words = turn.words
        if run.reporter:
            raise ControlRefused("reported", run.id)
        if is_confirmation(turn, run, text):
            text = ""
        elif not text and (turn.command.run is None or isinstance(turn.incoming, Press)):
            return confirm(turn, run, words.command_button("fork", run.id, f"@{run.revision}"))
        elif not is_at_hand(turn, run):
            raise Unreadable
        if (task := self._tasks.get(run.task)) is None:
            raise UnknownTask(run.task, sorted(self._tasks))
        text, both = _BOTH.subn("", text)
        text = _TO.sub("", text) if "to" not in task.inputs and "from" not in task.inputs else text
        split = match.start() if (match := _FIRST_INPUT.search(text)) else len(text)
        try:
            given = await self._attachments.as_inputs(turn, task, parse_arguments(text[split:], known=task.inputs))
            to = await self._step_named(run, text[:split]) or "" if text[:split].strip() else None
            fork = await self._runtime.fork(
                run.id, to, given, both_may_act=bool(both), origin=turn.origin, **asker(turn)
            )
        except BadArguments as error:
            causes = [error.worded(words)]
        except BadAttachment as error:
            causes = [str(error)]
        except InvalidInput as error:
            causes = inputs.problems(words, error, task)
        else:
            return Response(run_id=run_number(fork), acted=True)
        return note(*causes, words("control.nothing_changed"), words("usage.fork", run=run.id))

    async def _close(self, turn: Turn, run: Status, text: str) -> Card | None:
        # The owner of a held run gives its outcome, which may well be that something was not done.
        is_an_outcome = run.state is State.HELD and text and not puts_it_off(text)
        is_clear = turn.command.run is not None and (
            is_an_outcome or unquoted(text) != text or not (is_unsure(text) or run.unsettled)
        )
        if is_confirmation(turn, run, text):
            text = ""
        elif not run.state.final and (isinstance(turn.incoming, Press) or not is_clear):
            label = turn.words("button.close_for_good")
            return confirm(turn, run, turn.words.button(label, "close", run.id, f"@{run.revision}"))
        await self._runtime.close(run.id, unquoted(text), **asker(turn))
        return None

    async def _step_named(self, run: Status, text: str) -> str | None:
        """None is the start, unless the task has a call of that name."""
        step = plain_value(_TO.sub("", text.strip()).rstrip(".。"))
        is_a_call = await self._store.read(lambda tx: calls.last_named(tx, run_number(run.id), step))
        return None if step.casefold() in _THE_START and not is_a_call else step

    async def _offer_steps(self, turn: Turn, run: Status) -> Card:
        words = turn.words
        latest = await self._store.read(lambda tx: calls.latest_finished(tx, run_number(run.id), REWIND_BUTTONS))
        points = {words("button.the_start"): 0} | {
            f"{call.name}#{call.occurrence + 1}".removesuffix("#1"): call.sequence or 0 for call in reversed(latest)
        }
        buttons = (words.button(label, "rewind", run.id, f"@{run.revision}", point) for label, point in points.items())
        return note(title(run), words("control.confirm_rewind", run=run.id), buttons=tuple(buttons))

    async def _ask_which(self, turn: Turn, chosen: list[RunRecord]) -> Card:
        words, verb = turn.words, turn.command.verb
        if verb is Verb.RESUME and chosen and not any(run.state in next_steps.RESUMABLE for run in chosen):
            return note(words("control.nothing_to_resume"))
        return await self._store.read(lambda tx: pick_one(tx, turn, chosen, verb, words("runs.which")))

    def _who_may(self, turn: Turn, run: Status, error: NotAllowed) -> str:
        words, is_theirs = turn.words, run.requester == turn.incoming.sender
        if (
            turn.command.verb is Verb.FORK
            and run.task in self._tasks
            and error.role == self._tasks[run.task].started_by
        ):
            return words("start.not_allowed", role=error.role, task=run.task)
        if is_theirs and run.reason and run.reason.cause is Cause.VERSION_CHANGED:
            return words("control.operator_only", run=run.id)
        is_for_operators = turn.command.verb in FOR_HELD_RUNS and turn.command.verb is not Verb.TELL
        return words(
            "control.operators_only" if is_for_operators else "control.not_allowed",
            run=run.id,
            command=words(f"command.{turn.command.verb}"),
        )

    async def _refusal(self, turn: Turn, run: Status, error: RequestRefused) -> Card:
        words = turn.words
        if isinstance(error, UnknownTask):
            return note(words("cause.task_missing", task=error.name))
        if not isinstance(error, ControlRefused):
            return note(words(f"usage.{turn.command.verb}", run=run.id), words("control.nothing_changed"))
        run = await self._runtime.status(run.id)
        values = {name: clip(value, 300) for name, value in error.values.items()} | {
            "state": state_with_age(words, run)
        }
        values |= {key: words.person(values[key]) for key in ("owner", "person") if key in values}
        if error.code in ("held_already", "with_operators"):
            values["hands"] = in_whose_hands(words, run)
        if "status" in values:
            values["status"] = words(f"action_state.{values['status'].replace(' ', '_')}")
        text = words(f"refusal.{error.code}", **values)
        if error.code in ("must_resolve", "must_raise", "outcome_unknown", "stale", "reported"):
            return _with_way_out(turn, run, text)
        return note(text)


def _with_way_out(turn: Turn, run: Status, text: str) -> Card:
    words = turn.words
    advice = next_steps.way_out(words, run) or [*effects_of(words, run)]
    return Card(body=paragraphs(text, advice), buttons=next_steps.buttons(words, run))
