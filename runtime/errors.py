"""What task code raises and catches, and what a refused request raises."""

from dataclasses import dataclass
from typing import Literal

from handrail.runtime.clock import Duration, to_seconds
from handrail.runtime.values.shapes import Shape


class StepFailed(Exception):
    """A step raised an error that is not temporary. It reads the same live and on replay."""

    def __init__(self, name: str, type: str, message: str) -> None:
        super().__init__(name, type, message)
        self.name = name
        self.type = type
        self.message = message
        self._occurrence = 0
        self._sort: str | None = None
        self._others: list[tuple[str, int]] = []
        """The calls that failed in the same batch."""

    def __str__(self) -> str:
        return f"step {self.name!r} failed: {self.type}: {self.message}"


class Retry(Exception):
    """Raise it in a step to ask for another attempt, if need be no sooner than `after`."""

    def __init__(self, message: str = "", *, after: Duration | None = None) -> None:
        super().__init__(message)
        self.after = None if after is None else to_seconds(after, "after")


class NotApplied(Exception):
    """Raise it in an action only when it is certain that nothing happened.

    The action is tried again, no sooner than `after`. With `retry=False` the task gets `StepFailed` instead.
    """

    def __init__(self, message: str = "", *, retry: bool = True, after: Duration | None = None) -> None:
        super().__init__(message)
        self.retry = retry
        self.after = None if after is None else to_seconds(after, "after")


class Expired(Exception):
    """A wait ran out of time. If it escapes the task, the run is closed."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.name = name


class Close(Exception):
    """Raise it in a task to end the run without success."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


class RequestRefused(Exception):
    """A start, control or look-up was refused, and changed nothing. The message names the cause and the fix."""


class UnknownTask(RequestRefused):
    def __init__(self, name: str, known: list[str]) -> None:
        super().__init__(f"There is no task named {name!r}. The tasks are: {', '.join(known) or 'none'}.")
        self.name = name
        self.known = known


class UnknownRun(RequestRefused):
    def __init__(self, run: str) -> None:
        super().__init__(f"There is no run {run}. `handrail runs` lists them, with ids such as R42.")
        self.run = run


@dataclass(frozen=True)
class Problem:
    kind: Literal["missing", "unknown", "invalid"]
    name: str
    shape: Shape | None = None
    given: str = ""
    detail: str = ""


class InvalidInput(RequestRefused):
    def __init__(self, task: str, problems: list[Problem], usage: str) -> None:
        causes = "; ".join(
            f"{problem.name} is {problem.kind}" + (f" ({problem.detail})" if problem.detail else "")
            for problem in problems
        )
        super().__init__(f"Cannot start {task}: {causes}. It takes: {usage}")
        self.task = task
        self.problems = problems
        self.usage = usage


class NotAllowed(RequestRefused):
    def __init__(self, actor: str, role: str) -> None:
        super().__init__(f"{actor} may not do that: it needs the role {role!r}.")
        self.role = role


_REFUSALS = {
    "running": "{run} is running. Ask again once it waits, blocks or fails.",
    "final": "{run} is {state}, which is final. To do it again, start a new run or fork it.",
    "not_resumable": "{run} is {state}, and only a failed or blocked run can be resumed.",
    "must_resolve": "Only a person can settle {action} of {run}. Find out whether it happened, then resolve it.",
    "must_raise": "The budget of {run} is spent. Raise it, and the run goes on.",
    "bad_outcome": "An outcome is done, not-done or skip, not {outcome!r}.",
    "nothing_unknown": "{run} has no action whose outcome is unknown, so there is nothing to resolve.",
    "no_action": "{run} has no action named {action!r}. The unknown ones are: {names}.",
    "not_unknown": "{action} of {run} is {status}, not unknown, so there is nothing to resolve.",
    "which_action": "{run} has several such actions. Name one of: {names}.",
    "still_alive": "{action} of {run} is still running, and may yet take effect. Wait, or restart the service.",
    "stale": "{run} has moved on since that was offered. Look at its status again.",
    "outcome_unknown": "The outcome of {action} of {run} is unknown. Resolve it first.",
    "nothing_to_recheck": "{run} is not blocked by a watched object that changed, so there is nothing to recheck.",
    "no_step": "{run} has no call named {step!r} in this round. The latest are: {names}.",
    "already_forked": "{run} has been forked into {other}, whose actions a second fork would not know of. Fork that.",
    "duplicate": "{other} is unfinished, and is for the same thing. Finish or close it first.",
    "no_limit": "{run} has no such limit to raise.",
    "not_higher": "That would not raise the limit of {run}. Give a higher one.",
    "no_budget_given": "Give the new limit of {run}: steps, deadline or both.",
}


class ControlRefused(RequestRefused):
    def __init__(self, code: str, run: str, **values: str) -> None:
        super().__init__(_REFUSALS[code].format(run=run, **values))
        self.code = code
        self.values = values | {"run": run}


class NoSuchQuestion(RequestRefused):
    def __init__(self, run: str) -> None:
        super().__init__(f"{run} is not waiting for that answer. Its status lists what it is waiting for.")
        self.run = run


class SeveralQuestions(RequestRefused):
    def __init__(self, run: str, names: list[str]) -> None:
        super().__init__(f"{run} has several open questions. Name one of: {', '.join(names)}.")
        self.run = run
        self.names = names
