"""What a run has used of its budgets, and how to allow more. What is not known is never shown as a number."""

from collections.abc import Mapping
from typing import Any

from handrail.bot.wording.catalogue import Words
from handrail.runtime.budget import LIMITS
from handrail.runtime.status import Allowance, Summary
from handrail.storage.records.events import Event
from handrail.storage.records.runs import Reason

MORE_TIME = 3600


def line(words: Words, run: Summary) -> str:
    budget, parts = run.budget, []
    if budget.steps and not run.state.final:
        parts.append(words("budget.used", used=f"{budget.steps_used:,}", limit=f"{budget.steps:,}"))
    if budget.turns_used or budget.unpriced:
        parts += _of_the_model(words, budget)
    if budget.deadline and not run.state.final:
        left = budget.deadline - words.now
        parts.append(words("budget.left" if left > 0 else "budget.overdue", duration=words.duration(abs(left))))
    return words("budget.line", limits=words("separator").join(parts)) if parts else ""


def spent(words: Words, budget: str, limit: float) -> str:
    return words(f"spent.{budget}", count=limit, limit=_amount(budget, limit))


def raised(words: Words, event: Event) -> str:
    detail = event.detail
    return words("separator").join(
        words("raised.deadline", duration=words.duration(detail[limit] - event.at))
        if budget == "deadline"
        else words(f"raised.{budget}", was=_amount(budget, detail["was"][limit]), now=_amount(budget, detail[limit]))
        for budget, limit in LIMITS.items()
        if limit in detail
    )


def more(reason: Reason) -> str:
    """Returns what to type after `budget` to double the limit, or to allow another hour."""
    budget, doubled = reason.detail["budget"], 2 * reason.detail["limit"]
    if budget == "deadline":
        return f"deadline={MORE_TIME // 3600}h"
    return f"cost={doubled:.6f}".rstrip("0").rstrip(".") if budget == "cost" else f"{budget}={doubled}"


def more_label(words: Words, reason: Reason) -> str:
    budget = reason.detail["budget"]
    limit = _amount(budget, 2 * reason.detail["limit"])
    return words(f"button.more_{budget}", limit=limit, duration=words.duration(MORE_TIME))


def usage_of_turn(words: Words, turn: Mapping[str, Any]) -> str:
    tokens, cost = words("usage_of.no_tokens"), words("usage_of.no_cost")
    if turn["input_tokens"] is not None:
        tokens = words("usage_of.in_and_out", read=f"{turn['input_tokens']:,}", written=f"{turn['output_tokens']:,}")
    cost = cost if turn["cost"] is None else dollars(turn["cost"])
    return words("separator").join([words("time.seconds", count=f"{turn['seconds']:.1f}"), tokens, cost])


def dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 0.1 or not amount else f"${amount:.6f}"[: 7 if amount >= 0.001 else 9]


def _of_the_model(words: Words, budget: Allowance) -> list[str]:
    tokens, cost = f"{budget.tokens_used:,}", dollars(budget.cost_used)
    if budget.tokens:
        tokens = words("status.progress", done=tokens, total=f"{budget.tokens:,}")
    if budget.cost:
        cost = words("status.progress", done=cost, total=dollars(budget.cost))
    return [
        words("usage_of.turns", used=f"{budget.turns_used:,}", limit=f"{budget.turns:,}"),
        _so_far(words, "tokens", tokens, budget.tokens_used, budget.unmeasured, budget.tokens),
        _so_far(words, "cost", cost, budget.cost_used, budget.unpriced, budget.cost),
    ]


def _so_far(words: Words, budget: str, shown: str, known: float, unknown: int, limit: float | None) -> str:
    if unknown and not known:
        text = words(f"usage_of.no_{budget}")
        return words("usage_of.limit_idle", unknown=text, limit=_amount(budget, limit)) if limit else text
    text = words(f"usage_of.{budget}", amount=shown)
    return words("usage_of.at_least", known=text, count=unknown) if unknown else text


def _amount(budget: str, amount: float) -> str:
    return dollars(amount) if budget == "cost" else f"{amount:,}"
