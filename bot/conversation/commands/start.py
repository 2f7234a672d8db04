"""Starting runs from chat, and saying what became of a message that starts nothing."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from handrail.bot.conversation.arguments import BadArguments, parse_arguments
from handrail.bot.conversation.attachments import Attachments, BadAttachment
from handrail.bot.conversation.identifiers import NotMentioned
from handrail.bot.conversation.parser import fold, name_among, split_first_word
from handrail.bot.conversation.target import choose
from handrail.bot.conversation.turn import Response, Turn
from handrail.bot.intents.classifier import asks_for_a_reversal
from handrail.bot.wording import inputs
from handrail.bot.wording.layout import note
from handrail.runtime.errors import ControlRefused, InvalidInput, NotAllowed, UnknownRun, UnknownTask
from handrail.runtime.ids import run_number
from handrail.runtime.runtime import Runtime
from handrail.runtime.status import Summary, summarise
from handrail.runtime.task import Task, default_of
from handrail.storage.store import Store
from handrail.storage.transaction import Tx


class Steering:
    def __init__(self, store: Store, runtime: Runtime, tasks: Mapping[str, Task], attachments: Attachments) -> None:
        self._store = store
        self._runtime = runtime
        self._tasks = tasks
        self._attachments = attachments

    async def start(self, turn: Turn) -> Response:
        words = turn.words
        if not turn.command.rest.strip():
            return Response(note(words("start.which_task"), buttons=(words.command_button("tasks"),)))
        typed, rest = split_first_word(turn.command.rest)
        if (name := name_among(self._tasks, typed)) is None:
            return Response(inputs.unknown_task(words, UnknownTask(typed, sorted(self._tasks))))
        task = self._tasks[name]
        names_an_input = "=" in fold(rest) and name_among(task.inputs, fold(rest).partition("=")[0].strip())
        if task.free_text and rest.strip() and not names_an_input:
            return await self._start(turn, task, lambda: {task.free_text: rest})
        return await self._start(turn, task, lambda: parse_arguments(rest, known=task.inputs))

    async def request(self, turn: Turn) -> Response:
        """For the default task, unless it is only a start that lacks its first word."""
        default, (first_word, rest) = default_of(self._tasks), split_first_word(turn.command.rest.lstrip("/"))
        assert default, "without one, no message is a request"
        if name_among(self._tasks, first_word) and "=" in fold(rest):
            return await self.decline_text(turn)
        return replace(await self._start(turn, default, lambda: {default.free_text: turn.whole_text}), started=True)

    async def _start(self, turn: Turn, task: Task, read_inputs: Callable[[], dict[str, str]]) -> Response:
        words, incoming, name = turn.words, turn.incoming, task.name
        try:
            given = await self._attachments.as_inputs(turn, task, read_inputs())
            run = await self._runtime.start(
                name, given, actor=incoming.sender, request_id=incoming.id, origin=turn.origin
            )
        except BadAttachment as error:
            return Response(inputs.not_started(words, task, [str(error)]))
        except BadArguments as error:
            return Response(inputs.not_started(words, task, [error.worded(words)]))
        except InvalidInput as error:
            return Response(inputs.not_started(words, task, inputs.problems(words, error, task)))
        except ControlRefused as error:
            return Response(note(words(f"refusal.{error.code}", **error.values), words("start.nothing_started")))
        except NotAllowed as error:
            return Response(
                note(words("start.not_allowed", role=error.role, task=name), words("start.nothing_started"))
            )
        return Response(run_id=run_number(run), acted=True)

    async def decline_reversal(self, turn: Turn) -> Response:
        """Stopping is the nearest thing that can be done, and may be urgent."""
        live = await self._store.read(lambda tx: _live_runs_meant(tx, turn))
        buttons = (turn.words.command_button("stop", live[0].id),) if len(live) == 1 else ()
        return Response(note(turn.words("message.cannot_undo"), buttons=buttons))

    async def decline_text(self, turn: Turn) -> Response:
        """Says what became of a message that asks for nothing the bot can do."""
        words = turn.words
        first_word, _ = split_first_word(turn.command.rest.lstrip("/"))
        if name := name_among(self._tasks, first_word):
            return Response(inputs.not_started(words, self._tasks[name], [words("start.needs_run")]))
        if asks_for_a_reversal(turn.command.rest):
            return await self.decline_reversal(turn)
        if live := await self._store.read(lambda tx: _live_runs_meant(tx, turn)):
            buttons = (words.command_button("status", live[0].id) if len(live) == 1 else words.command_button("runs"),)
            return Response(
                note(words("message.not_passed", run=words.names([run.id for run in live])), buttons=buttons)
            )
        buttons = (words.command_button("tasks"),)
        return Response(note(words.sentences(words("message.not_acted"), words("message.pointer")), buttons=buttons))


def _live_runs_meant(tx: Tx, turn: Turn) -> list[Summary]:
    try:
        return [summarise(tx, run) for run in choose(tx, turn)[:5] if run.state.live]
    except (UnknownRun, NotMentioned):  # "R2" may well have been part of a sentence about something else
        return []
