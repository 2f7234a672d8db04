"""A call inside a batch is named `batch[key]/call`, and one of an agent's `agent/turn 5` or `agent/tool`."""

import re

AGAIN = " (again)"
"""Ends the name of an action that a retried block would do a second time."""

_ITEM_KEY = re.compile(r"\[.*?\](?=/)")


def without_items(name: str) -> str:
    return _ITEM_KEY.sub("", name) if "]/" in name else name


def may_concern_the_same(one: str, other: str) -> bool:
    """Unless they belong to different items."""
    return all(ours == theirs for ours, theirs in zip(_ITEM_KEY.findall(one), _ITEM_KEY.findall(other), strict=False))


def turn_name(number: int) -> str:
    return f"turn {number}"
