"""Decides whom a message with no command word is for: a run that listens, the default task, or else the records."""

from collections.abc import Mapping

from handrail.bot.conversation.attachments import takes_files, uploads_of
from handrail.bot.conversation.phrases import pattern
from handrail.bot.conversation.relevance import matching
from handrail.bot.conversation.target import JUST_ENDED, LISTED, here
from handrail.bot.conversation.text import fold, named_runs
from handrail.bot.conversation.turn import Turn
from handrail.bot.intents.reading import Intent
from handrail.runtime.task import Task, default_of
from handrail.storage.records.runs import RunRecord, State
from handrail.storage.transaction import Tx

_MOVING = (State.QUEUED, State.RUNNING, State.WAITING)
_QUESTIONS = (Intent.STATUS, Intent.HISTORY)
THANKS = pattern(r"({okay}\W*)?{thanks}\W*")
_GOES_ON = pattern(r"{go_on}\W*")


def is_free_text(turn: Turn) -> bool:
    """Whether it is a member's message with no command word. A file with no caption counts too."""
    command = turn.command
    return bool(turn.viewer.roles) and (command.plain or (command.verb == "help" and bool(uploads_of(turn))))


class FreeText:
    def __init__(self, tasks: Mapping[str, Task]) -> None:
        self._tasks = tasks
        self.default = default_of(tasks)

    def listens(self, run: RunRecord) -> bool:
        task = self._tasks.get(run.task)
        by_its_code = task is not None and task.listens
        return not run.state.final and (by_its_code or run.position.heard is not None)

    def listening_near(self, tx: Tx, turn: Turn) -> list[RunRecord]:
        """The runs that this message could be meant for."""
        nearby = turn.thread.runs or (here(tx, turn.viewer, LISTED) if turn.incoming.private else [])
        return [run for run in nearby if self.listens(run)]

    def listener(self, tx: Tx, turn: Turn) -> RunRecord | None:
        """Return the sender's own run, if they are in its thread or, in private, it is the only one under way."""
        command, incoming = turn.command, turn.incoming
        if command.verb in _QUESTIONS or not (command.verb == Intent.OTHER or (command.specific and not command.sure)):
            return None
        if command.inquiry and command.inquiry.is_for_the_bot:
            return None
        if turn.is_only_quoted or THANKS.fullmatch(fold(command.rest)):  # It would void a pending approval.
            return None
        nearby = [run for run in self.listening_near(tx, turn) if turn.thread.runs or run.state in _MOVING]
        theirs = [run for run in nearby if run.requester == incoming.sender]
        return theirs[0] if len(theirs) == 1 and set(named_runs(command.rest)) <= {theirs[0].id} else None

    def is_request(self, tx: Tx, turn: Turn) -> bool:
        """Whatever may be about a run is answered from the records, and never costs a model call."""
        command = turn.command
        if not self.default or not (turn.addressed or self._is_follow_up(turn)):
            return False
        if uploads_of(turn) and not (turn.quotes or (command.plain and takes_files(self.default))):
            return False
        nearby = turn.thread.runs or here(tx, turn.viewer, LISTED)
        if THANKS.fullmatch(fold(command.rest)):
            return not any(run.state.live for run in nearby)
        if command.verb == Intent.OTHER or (
            _GOES_ON.fullmatch(fold(command.rest)) and self._has_answered(turn, nearby)
        ):
            return True
        is_question = command.verb in _QUESTIONS
        if (
            is_question
            and command.specific
            and command.inquiry
            and command.inquiry.is_a_statement
            and not turn.thread.runs
        ):
            return not named_runs(command.rest)  # "My mug arrived broken" is news, whatever has just been run.
        if named_runs(command.rest) or not (command.specific if is_question else not command.sure):
            return False
        if any(self._may_be_about(turn, run) for run in nearby):
            return False
        return not matching(command.rest, [run for run in nearby if is_question or not run.state.final])

    def _may_be_about(self, turn: Turn, run: RunRecord) -> bool:
        if run.state.final and self.default and run.task == self.default.name:
            return False  # Otherwise no request could follow another.
        is_theirs = bool(turn.thread.runs) or (run.requester == turn.incoming.sender and run.state in _MOVING)
        return is_theirs or run.state is State.RUNNING or self._is_recent(turn, run)

    def _is_follow_up(self, turn: Turn) -> bool:
        """An answer may well end in a question, and the reply to that needs no mention."""
        return turn.thread.is_reply and self._has_answered(turn, turn.thread.runs)

    def _has_answered(self, turn: Turn, nearby: list[RunRecord]) -> bool:
        """Whether the last thing to happen here was the default task's answer to this person."""
        latest = max(nearby, key=lambda run: (run.state.live, run.state_since, run.id), default=None)
        is_answered = latest and self.default and (latest.task, latest.state) == (self.default.name, State.COMPLETED)
        return bool(
            latest and is_answered and latest.requester == turn.incoming.sender and self._is_recent(turn, latest)
        )

    @staticmethod
    def _is_recent(turn: Turn, run: RunRecord) -> bool:
        return turn.words.now - run.state_since < JUST_ENDED
