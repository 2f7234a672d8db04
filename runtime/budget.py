"""How much a run may do before a person must allow more."""

from dataclasses import dataclass
from typing import Any

from handrail.runtime.clock import Duration, to_seconds
from handrail.storage.records import Cause, Reason, RunRecord

MOST_STEPS = 10**12


@dataclass(frozen=True, kw_only=True)
class Budget:
    """`steps` counts steps, actions and commands over all rounds. `deadline` is the time allowed from the start."""

    steps: int | None = None
    deadline: Duration | None = None

    def __post_init__(self) -> None:
        if self.steps is not None and (type(self.steps) is not int or not 0 < self.steps <= MOST_STEPS):
            raise ValueError(f"steps must be a whole number from 1 to {MOST_STEPS:,}, not {self.steps!r}")
        if self.deadline is not None and not to_seconds(self.deadline, "deadline"):
            raise ValueError(f"deadline must be more than 0, not {self.deadline!r}")


def limits_of(budget: Budget, now: float) -> dict[str, Any]:
    """As a run stores them."""
    deadline = None if budget.deadline is None else now + to_seconds(budget.deadline, "deadline")
    return {"step_limit": budget.steps, "deadline": deadline}


def spent(run: RunRecord, budget: str) -> Reason:
    detail = {"budget": budget, "step_limit": run.step_limit, "deadline": run.deadline}
    return Reason(cause=Cause.BUDGET_SPENT, detail=detail)


def is_overdue(run: RunRecord, now: float) -> bool:
    return run.deadline is not None and now >= run.deadline


def was_raised_since(run: RunRecord, reason: Reason) -> bool:
    limit = "step_limit" if reason.detail["budget"] == "steps" else "deadline"
    return bool(getattr(run, limit) != reason.detail[limit])
