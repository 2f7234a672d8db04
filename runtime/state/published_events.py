"""Events from outside on their way to the runs that wait for their name and key.

An event is stored once, however many runs want it. Publishing only wakes them, and each wait then takes the oldest
event that its run has not had. So a wait that begins later finds an early event in just the same way.
"""

from dataclasses import dataclass
from typing import Any
from uuid import UUID

from handrail.runtime.values.digests import digest_of
from handrail.storage.records.calls import CallKind, CallRecord, CallState
from handrail.storage.tables import calls, published_events
from handrail.storage.tables.published_events import PublishedEvent
from handrail.storage.transaction import Tx

MAX_KEY_CHARACTERS = 200

Key = str | int | UUID


@dataclass(frozen=True)
class Publication:
    """The write that publishes an event. It returns how many waits were open for it, or None if it is a repeat."""

    topic: str
    value: str
    actor: str
    at: float
    request_id: str | None = None
    body_id: str | None = None
    """Tells a repeat by what it says, for a sender whose own id for a delivery is missing or is not signed."""

    def __call__(self, tx: Tx) -> int | None:
        if not published_events.add(tx, self.topic, self.value, self.actor, self.at, self.request_id, self.body_id):
            return None
        return published_events.wake_waits(tx, self.topic, self.at)


def key_text(key: Any) -> str:
    """Returns the key as it is compared, so that 1001 in a sender's JSON is the "1001" that a person typed."""
    if isinstance(key, float) and key.is_integer():
        key = int(key)
    if isinstance(key, bool) or not isinstance(key, Key):
        raise TypeError(f"An event's key must be text or a whole number, not {type(key).__name__}.")
    text = (key if isinstance(key, str) else str(key)).strip()
    if not (0 < len(text) <= MAX_KEY_CHARACTERS and text.isprintable()):
        raise ValueError(f"An event's key must have 1 to {MAX_KEY_CHARACTERS} printable characters, on one line.")
    return text


def topic_of(name: str, key: str) -> str:
    return digest_of([name.strip().casefold(), key])


def is_awaited_by(call: CallRecord) -> bool:
    """Whether the call waits for a published event. A wait for a signal has no digest."""
    return call.kind is CallKind.WAIT_FOR and bool(call.digest)


def take(record: CallRecord, tx: Tx) -> PublishedEvent | None:
    """Returns the wait's event. It stays the same one, after a crash too, until the wait gives it back."""
    call = calls.find(tx, record.run_id, record.name, record.occurrence)
    if not call or (call.state, call.digest) != (CallState.WAITING, record.digest):
        return None
    if event := published_events.taken_by(tx, call):
        return event
    if event := published_events.next_for(tx, call):
        published_events.take(tx, call, event)
    elif call.answer:  # an equal wait of the same run was quicker
        calls.update(tx, call, answer=None)
    return event
