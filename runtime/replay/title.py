"""What a run is called. Like its position, this follows from the task's code and has no entry in the replay log.

So a deploy may add or reword `run.retitle` freely, and after a rewind or a fork the title is whatever the task has
come past: the goal that its inputs gave it, until it retitles the run again.
"""

from functools import partial

from handrail.runtime.state import runs as run_state
from handrail.storage.records.runs import RunData, RunRecord
from handrail.storage.transaction import Operation


class Title:
    def __init__(self, run: RunRecord, data: RunData) -> None:
        self.first = self.wanted = data.first_goal or run.goal
        self._run_id = run.id
        self._stored = run.goal

    def change(self, now: float) -> Operation[None] | None:
        """Returns the write that brings the stored title up to date, if it is not. The caller must make it."""
        if self.wanted == self._stored:
            return None
        self._stored = self.wanted
        return partial(run_state.retitle, run_id=self._run_id, goal=self.wanted, now=now)
