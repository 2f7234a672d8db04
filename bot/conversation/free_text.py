"""Whom a message with no command word is for: a run that listens, the default task, or else the records."""

from collections.abc import Mapping

from handrail.bot.conversation.choosing import JUST_ENDED, LISTED, here, matching
from handrail.bot.conversation.commands import Verb, named_runs
from handrail.bot.conversation.turn import Turn
from handrail.runtime.task import Task, default_of
from handrail.storage.records import RunRecord, State
from handrail.storage.transaction import Tx

_MOVING = (State.QUEUED, State.RUNNING, State.WAITING)
_QUESTIONS = (Verb.STATUS, Verb.HISTORY)


class FreeText:
    def __init__(self, tasks: Mapping[str, Task]) -> None:
        self._tasks = tasks
        self.default = default_of(tasks)

    def listens(self, run: RunRecord) -> bool:
        task = self._tasks.get(run.task)
        by_its_code = task is not None and task.listens
        return not run.state.final and (by_its_code or run.position.heard is not None)

    def listener(self, tx: Tx, turn: Turn) -> RunRecord | None:
        """The sender's own run, if they are in its thread or, in private, it is the only one that is under way."""
        command, incoming = turn.command, turn.incoming
        if command.verb in _QUESTIONS or not (command.verb is Verb.OTHER or (command.specific and not command.sure)):
            return None
        if turn.thread.runs:
            nearby = turn.thread.runs
        else:
            nearby = [run for run in here(tx, turn.viewer, LISTED) if run.state in _MOVING] if incoming.private else []
        theirs = [run for run in nearby if run.requester == incoming.sender and self.listens(run)]
        return theirs[0] if len(theirs) == 1 and set(named_runs(command.rest)) <= {theirs[0].id} else None

    def is_request(self, tx: Tx, turn: Turn) -> bool:
        """Whatever may be about a run is answered from the records, and never costs a model call."""
        command = turn.command
        if not self.default or not (turn.addressed or self._is_follow_up(turn)):
            return False
        if command.verb is Verb.OTHER:
            return True
        is_question = command.verb in _QUESTIONS
        if named_runs(command.rest) or not (command.specific if is_question else not command.sure):
            return False
        nearby = turn.thread.runs or here(tx, turn.viewer, LISTED)
        if any(self._may_be_on_their_mind(turn, run) for run in nearby):
            return False
        return not matching(command.rest, [run for run in nearby if is_question or not run.state.final])

    def _may_be_on_their_mind(self, turn: Turn, run: RunRecord) -> bool:
        if run.state.final and self.default and run.task == self.default.name:
            return False  # or no request could follow another
        is_theirs = bool(turn.thread.runs) or (run.requester == turn.incoming.sender and run.state in _MOVING)
        return is_theirs or run.state is State.RUNNING or self._is_recent(turn, run)

    def _is_follow_up(self, turn: Turn) -> bool:
        """An answer may well end in a question, and the reply to that needs no mention."""
        latest = max(turn.thread.runs, key=lambda run: run.id, default=None) if turn.thread.is_reply else None
        is_answered = latest and self.default and (latest.task, latest.state) == (self.default.name, State.COMPLETED)
        return bool(
            latest and is_answered and latest.requester == turn.incoming.sender and self._is_recent(turn, latest)
        )

    @staticmethod
    def _is_recent(turn: Turn, run: RunRecord) -> bool:
        return turn.words.now - run.state_since < JUST_ENDED
