"""What task code raises and catches, and what a refused request raises."""

from dataclasses import dataclass
from typing import Literal

from handrail.runtime.clock import Duration, to_seconds
from handrail.runtime.values.shapes import Shape
from handrail.storage.records import State


class StepFailed(Exception):
    """A step raised an error that is not temporary. It reads the same live and on replay."""

    def __init__(self, name: str, type: str, message: str) -> None:
        super().__init__(name, type, message)
        self.name = name
        self.type = type
        self.message = message
        self._occurrence = 0

    def __str__(self) -> str:
        return f"step {self.name!r} failed: {self.type}: {self.message}"


class Retry(Exception):
    """Raise it in a step to ask for another attempt, if need be no sooner than `after`."""

    def __init__(self, message: str = "", *, after: Duration | None = None) -> None:
        super().__init__(message)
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


class WrongState(RequestRefused):
    def __init__(self, run: str, state: State, needs: str) -> None:
        super().__init__(f"{run} is {state}, and {needs}.")
        self.run = run
        self.state = state


class NoSuchQuestion(RequestRefused):
    def __init__(self, run: str) -> None:
        super().__init__(f"{run} is not waiting for that answer. Its status lists what it is waiting for.")
        self.run = run


class SeveralQuestions(RequestRefused):
    def __init__(self, run: str, names: list[str]) -> None:
        super().__init__(f"{run} has several open questions. Name one of: {', '.join(names)}.")
        self.run = run
        self.names = names
