"""How much a run may do before a person must allow more."""

from dataclasses import dataclass
from decimal import Decimal
from math import isfinite
from typing import Any

from handrail.runtime.base.clock import Duration, to_seconds
from handrail.storage.records.runs import Cause, Reason, RunRecord

MOST = 10**12
DEFAULT_TURNS = 500
"""Every run has a limit on turns, so that no model can go round in circles for ever."""

LIMITS = {
    "steps": "step_limit",
    "turns": "turn_limit",
    "tokens": "token_limit",
    "cost": "cost_limit",
    "deadline": "deadline",
}
"""The column of `runs` that stores each budget's limit."""


@dataclass(frozen=True, kw_only=True)
class Budget:
    """A run's limits, over all its rounds. `steps` counts steps, actions, commands and tool calls.

    `turns` (500 if left out), `tokens` and `cost`, in US dollars, count a model's calls. `deadline` is a time from the
    start.
    """

    steps: int | None = None
    turns: int | None = None
    tokens: int | None = None
    cost: float | Decimal | None = None
    deadline: Duration | None = None

    def __post_init__(self) -> None:
        for name in ("steps", "turns", "tokens"):
            if (count := getattr(self, name)) is not None and (type(count) is not int or not 0 < count <= MOST):
                raise ValueError(f"{name} must be a whole number from 1 to {MOST:,}, not {count!r}")
        cost = self.cost
        if cost is not None and not (isinstance(cost, int | float | Decimal) and isfinite(cost) and cost > 0):
            raise ValueError(f"cost must be a number of US dollars above 0, not {cost!r}")
        if self.deadline is not None and not to_seconds(self.deadline, "deadline"):
            raise ValueError(f"deadline must be more than 0, not {self.deadline!r}")


def limits_of(budget: Budget, now: float) -> dict[str, Any]:
    """Returns the limits that are set, keyed by the column that stores each."""
    values = vars(budget) | {
        "cost": budget.cost and float(budget.cost),
        "deadline": budget.deadline and now + to_seconds(budget.deadline, "deadline"),
    }
    return {LIMITS[name]: value for name, value in values.items() if value is not None}


def spent(run: RunRecord, budget: str, call: str = "") -> Reason:
    return Reason(cause=Cause.BUDGET_SPENT, name=call, detail={"budget": budget, "limit": getattr(run, LIMITS[budget])})


def spent_on_models(run: RunRecord, under_way: int) -> str | None:
    """Returns the name of a budget that allows no further model turn, if there is one."""
    turns = run.turns_used + under_way
    for budget, used in (("turns", turns), ("tokens", run.tokens_used), ("cost", run.cost_used)):
        if (limit := getattr(run, LIMITS[budget])) is not None and used >= limit:
            return budget
    return None


def deadline_of(run: RunRecord) -> float | None:
    """No budget holds an undo back, since a spent one may be the very reason for it."""
    return None if run.undo else run.deadline


def is_overdue(run: RunRecord, now: float) -> bool:
    return run.deadline is not None and now >= run.deadline


def was_raised_since(run: RunRecord, reason: Reason) -> bool:
    return bool(getattr(run, LIMITS[reason.detail["budget"]]) != reason.detail["limit"])
