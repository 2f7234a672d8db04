"""The same work on Handrail, its peers and bare SQLite. Each commits every step before it takes the next."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass


@dataclass
class Engine:
    start: Callable[[int], Awaitable[tuple[str, Awaitable[int]]]]
    """Begins a run of that many steps. Gives its id, and what to await for its result."""
    status: Callable[[str], Awaitable[object]]


async def add_one(number: int) -> int:
    return number + 1
