"""Starting and controlling runs from chat. The runtime decides who may; this says what came of it."""

from collections.abc import Mapping

from handrail.bot.conversation.arguments import BadArguments, parse_arguments
from handrail.bot.conversation.asking import pick_one
from handrail.bot.conversation.choosing import choose
from handrail.bot.conversation.commands import Verb, name_among, split_first_word
from handrail.bot.conversation.turn import Outcome, Turn
from handrail.bot.wording import inputs
from handrail.bot.wording.layout import note
from handrail.bot.wording.status import RESUMABLE, state_with_age, title
from handrail.runtime.errors import InvalidInput, NotAllowed, UnknownRun, UnknownTask, WrongState
from handrail.runtime.ids import run_number
from handrail.runtime.runtime import Runtime
from handrail.runtime.status import Summary, summarise
from handrail.runtime.task import Task
from handrail.storage.records import Origin, State
from handrail.storage.store import Store
from handrail.storage.transaction import Tx


class Steering:
    def __init__(self, store: Store, runtime: Runtime, tasks: Mapping[str, Task]) -> None:
        self._store = store
        self._runtime = runtime
        self._tasks = tasks

    async def start(self, turn: Turn) -> Outcome:
        words, incoming = turn.words, turn.incoming
        if not turn.command.rest.strip():
            return Outcome(note(words("start.which_task"), buttons=(words.command_button("tasks"),)))
        typed, rest = split_first_word(turn.command.rest)
        if (name := name_among(self._tasks, typed)) is None:
            return Outcome(inputs.unknown_task(words, UnknownTask(typed, sorted(self._tasks))))
        task = self._tasks[name]
        # The command words are English whatever people speak, so only Chinese overrides the configured language.
        language = "zh" if turn.command.language == "zh" else ""
        place = incoming.place
        origin = Origin(
            chat=place.chat, thread=place.thread, ref=incoming.ref, private=incoming.private, language=language
        )
        try:
            given = parse_arguments(rest, known=task.inputs)
            run = await self._runtime.start(name, given, actor=incoming.sender, request_id=incoming.id, origin=origin)
        except BadArguments as error:
            return Outcome(inputs.not_started(words, task, [error.worded(words)]))
        except InvalidInput as error:
            return Outcome(inputs.not_started(words, task, inputs.problems(words, error, task)))
        except NotAllowed as error:
            return Outcome(note(words("start.not_allowed", role=error.role, task=name), words("start.nothing_started")))
        return Outcome(run_id=run_number(run), acted=True)

    async def resume(self, turn: Turn) -> Outcome:
        words = turn.words
        chosen = await self._store.read(lambda tx: choose(tx, turn))
        if len(chosen) > 1 and not any(run.state in RESUMABLE for run in chosen):
            return Outcome(note(words("control.nothing_to_resume")))
        if len(chosen) != 1:
            return Outcome(
                await self._store.read(lambda tx: pick_one(tx, turn, chosen, Verb.RESUME, words("runs.which")))
            )
        run = await self._store.read(lambda tx: summarise(tx, chosen[0]))
        # An operator's bare "continue" in private is no sure reading of somebody else's run.
        at_hand = turn.command.run or run.chat == turn.incoming.place.chat or run.requester == turn.incoming.sender
        if run.state in RESUMABLE and not (turn.command.sure and at_hand):
            confirm = (words.command_button("resume", run.id),)
            return Outcome(note(title(run), words("control.confirm_resume", run=run.id), buttons=confirm), chosen[0].id)
        try:
            await self._runtime.resume(run.id, actor=turn.incoming.sender, request_id=turn.incoming.id)
        except NotAllowed:
            return Outcome(note(words("control.not_allowed", run=run.id)))
        except WrongState as error:
            key = "control.ended" if error.state in (State.COMPLETED, State.CLOSED) else "control.not_resumable"
            current = await self._runtime.status(run.id)
            return Outcome(note(words(key, run=run.id, state=state_with_age(words, current))), chosen[0].id)
        hears_notice = run.chat == turn.incoming.place.chat
        return Outcome(None if hears_notice else note(words("notice.resumed", run=run.id)), chosen[0].id, acted=True)

    async def decline_control(self, turn: Turn) -> Outcome:
        """Silence after "stop" would be taken for "stopped"."""
        words = turn.words
        live = await self._store.read(lambda tx: _live_runs_meant(tx, turn))
        states = (words("control.state", run=run.id, state=state_with_age(words, run)) for run in live)
        return Outcome(note(words(f"control.{turn.command.verb}"), *states))

    async def decline_text(self, turn: Turn) -> Outcome:
        """Says what became of a message that asks for nothing the bot can do."""
        words = turn.words
        first_word, _ = split_first_word(turn.command.rest.lstrip("/"))
        if name := name_among(self._tasks, first_word):
            return Outcome(inputs.not_started(words, self._tasks[name], [words("start.needs_run")]))
        if live := await self._store.read(lambda tx: _live_runs_meant(tx, turn)):
            buttons = (words.command_button("status", live[0].id) if len(live) == 1 else words.command_button("runs"),)
            return Outcome(
                note(words("message.not_passed", run=words.names([run.id for run in live])), buttons=buttons)
            )
        buttons = (words.command_button("tasks"),)
        return Outcome(note(words.sentences(words("message.not_acted"), words("message.pointer")), buttons=buttons))


def _live_runs_meant(tx: Tx, turn: Turn) -> list[Summary]:
    try:
        return [summarise(tx, run) for run in choose(tx, turn)[:5] if run.state.live]
    except UnknownRun:  # "R2" may well have been part of a sentence about something else
        return []
