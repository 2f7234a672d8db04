"""What the bot needs from a platform."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from handrail.adapters.messages import Card, Message, Place, Press, Upload

Accept = Callable[[Message | Press], Awaitable[None]]
"""Returns once the message is durable. If it raises, the platform must not be told that the message arrived."""


@dataclass(frozen=True)
class Rate:
    """One of a platform's budgets: a call every `interval` seconds, with up to `burst` saved up."""

    key: str
    """Calls with the same key share the budget."""
    interval: float
    burst: int


class Adapter(Protocol):
    """Makes each outgoing call once and raises a `PlatformError` if it fails. Order and retries are the caller's."""

    platform: str

    async def listen(self, accept: Accept) -> None:
        """Receive until cancelled, riding out outages. Raises `Misconfigured` if the platform refuses the set-up."""

    async def close(self) -> None:
        """Release connections. Until then the adapter can send, whether or not it is listening."""

    def problem(self) -> str | None:
        """Why messages have not been getting through for a while, with the fix. A quiet day is no problem."""

    def rates(self, place: Place, *, editing: bool) -> Sequence[Rate]:
        """The budgets that one post, or one edit, draws on."""

    def split(self, card: Card) -> list[Card]:
        """Cut a card into parts that each fit one message, losing nothing.

        The last text part has the buttons, and each file is a part of its own after it. Every part leaves room
        for one more `Text` of 100 characters, so that the caller can label it.
        """

    async def send(self, place: Place, part: Card, *, key: str, reply_to: str = "") -> str:
        """Post one part from `split`, and return its `ref` (empty if it has none). `find` looks for `key`."""

    async def edit(self, place: Place, ref: str, part: Card) -> None:
        """Replace a message's text and buttons. Safe to repeat."""

    async def find(self, place: Place, part: Card, *, key: str, reply_to: str = "", since: float) -> str | None:
        """After an uncertain `send` with these arguments, made no earlier than `since` (Unix time): its `ref`, or
        None if it was not posted. Raises `Refused` where the platform cannot say."""

    async def download(self, upload: Upload) -> bytes:
        """Raises `Refused` if the file is gone, is kept outside the platform or is over `MAX_UPLOAD_BYTES`.

        Safe to repeat, so any other failure is `Unavailable` or `Throttled`.
        """
