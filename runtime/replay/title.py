"""What a run is called. Like its position, this follows from the task's code and has no entry in the replay log.

So a deploy may add or reword `run.retitle` freely. After a rewind or a fork the run keeps its title, since a refund
that was cut to 40 is still for 40. It has its first title again only if the task goes on without retitling it.
"""

from functools import partial

from handrail.runtime.state import runs as run_state
from handrail.storage.records.runs import RunData, RunRecord
from handrail.storage.transaction import Operation


class Title:
    def __init__(self, run: RunRecord, data: RunData) -> None:
        self.first = data.first_goal or run.goal
        self.wanted: str | None = None
        self._run_id = run.id
        self._stored = run.goal

    def drop_inherited(self) -> None:
        """Gives up a title from before a rewind or a fork, because the task is doing what it may not describe."""
        self.wanted = self.wanted or self.first

    def change(self, now: float) -> Operation[None] | None:
        """Returns the write that brings the stored title up to date, if it is not. The caller must make it."""
        if self.wanted is None or self.wanted == self._stored:
            return None
        self._stored = self.wanted
        return partial(run_state.retitle, run_id=self._run_id, goal=self.wanted, now=now)
