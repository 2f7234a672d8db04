"""Names of calls: `batch[key]/call` inside a batch, and `agent/turn 5` or `agent/tool` inside an agent."""

import re

AGAIN = " (again)"
"""The suffix for the name of an action that a retried block would do a second time."""
UNDO = " (undo)"
"""The suffix for the name of an action's reversal."""

_ITEM_KEY = re.compile(r"\[.*?\](?=/)")


def without_items(name: str) -> str:
    return _ITEM_KEY.sub("", name) if "]/" in name else name


def may_concern_the_same(one: str, other: str) -> bool:
    """Whether two calls may be about the same thing, which they are not if they belong to different batch items."""
    return all(ours == theirs for ours, theirs in zip(_ITEM_KEY.findall(one), _ITEM_KEY.findall(other), strict=False))


def turn_name(number: int) -> str:
    return f"turn {number}"
