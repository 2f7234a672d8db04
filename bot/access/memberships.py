"""Which shared chats a person is in, as their platform has confirmed it."""

from collections.abc import Iterable

from handrail.adapters.adapter import Adapter
from handrail.adapters.messages import Incoming
from handrail.runtime.base.clock import Clock
from handrail.storage.store import Store


class Memberships:
    def __init__(self, store: Store, clock: Clock, adapters: Iterable[Adapter]) -> None:
        self._confirmed: dict[str, frozenset[str]] = {}

    def chats_of(self, incoming: Incoming) -> frozenset[str]:
        return self._confirmed.get(incoming.sender, frozenset()) if incoming.private else frozenset()
