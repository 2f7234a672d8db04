"""Tells whether a call is for the same item as its record, where its name and arguments do not show the item.

The problem. In `for who in people: await run.act("pay", lambda action: pay(who))`, all the calls have one name and no
arguments, so they are matched by their order. A set has another order in each process. After a restart one person
would be given another's receipt, and the other would be paid again. Yet a function may also hold a token that is new
in each execution, so a changed value is not always another item.

How it is solved. A call's digest is followed by two lists of fingerprints, which are short hashes of single values.
Its *items* are what the source shows its loops to be going through, and must match the record. Its *captured* values
are the rest of what its function holds. Those may change, but may not move: a value that was recorded for one call
must not turn up in another. A fresh token never does, and a reordered item always does, before it is sent again.

A rewind keeps the actions, and gives each to the next call that matches it. Once a value has been seen to move,
its variable is known to hold the item, and must match too. So each captured value begins with a hash of that name.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

NAME_LENGTH = 4
_BETWEEN_PARTS = "/"


class CallDigest(NamedTuple):
    arguments: str
    items: Sequence[str] = ()
    captured: Sequence[str] = ()
    required: Sequence[str] = ()
    """Only a kept action has these: the captured values that a call must have to be given it."""

    @classmethod
    def parse(cls, digest: str) -> "CallDigest":
        """A digest that has no fingerprints, as in a database of format 1, is for any item."""
        arguments, *fingerprints = digest.split(_BETWEEN_PARTS)
        return cls(arguments, *map(str.split, fingerprints))

    def __str__(self) -> str:
        if not (self.items or self.captured):
            return self.arguments
        lists = (self.items, self.captured, self.required) if self.required else (self.items, self.captured)
        return _BETWEEN_PARTS.join([self.arguments, *map(" ".join, lists)])

    def is_for_the_item_of(self, other: "CallDigest") -> bool:
        """A deploy may have added a loop around the call or removed one, so either list may be part of the other."""
        fewer, more = sorted([self.items, other.items], key=len)
        rest = iter(more)
        return all(item in rest for item in fewer)


def of_arguments(digest: str) -> str:
    return digest.partition(_BETWEEN_PARTS)[0]


def is_same_call(recorded: str, digest: str) -> bool:
    if recorded == digest:
        return True
    was, now = CallDigest.parse(recorded), CallDigest.parse(digest)
    return was.arguments == now.arguments and was.is_for_the_item_of(now) and {*was.required} <= {*now.captured}


def requiring(variables: Collection[str], digest: str) -> str:
    """Returns a kept action's digest, changed so that a call must have the same values in those variables."""
    parsed = CallDigest.parse(digest)
    required = [value for value in parsed.captured if value in parsed.required or value[:NAME_LENGTH] in variables]
    return str(parsed._replace(required=required))


class MovedValues:
    """Follows the captured values by which an execution's calls differ from their records."""

    def __init__(self) -> None:
        self.lost: set[str] = set()
        self.variables: list[str] = []
        """The hashed names of the variables whose values have moved."""
        self._gained: set[str] = set()

    def has_moved(self, recorded: str, digest: str) -> bool:
        """Notes a call, and returns whether a value has now gone from one call to another. A new call has no record."""
        was, now = set(CallDigest.parse(recorded).captured), set(CallDigest.parse(digest).captured)
        if recorded:
            self.lost |= was - now
            self._gained |= now - was
        moved = (self.lost & (now - was)) | (self._gained & (was - now))
        self.variables = sorted({value[:NAME_LENGTH] for value in moved})
        return bool(moved)
