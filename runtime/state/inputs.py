"""Signals and answers on their way to a task. One that no call has taken is kept for the run."""

import unicodedata
from collections.abc import Sequence
from typing import Any

from handrail.runtime.state.published_events import is_awaited_by
from handrail.storage.records.calls import CallKind, CallRecord
from handrail.storage.tables import calls, published_events, signals
from handrail.storage.transaction import Tx

MATCHED_AT_ONCE = 200


def address_of(call: CallRecord) -> str:
    """Returns the name under which the call's input is kept. An answer's has a line break, which no signal's has."""
    return call.name if call.kind is CallKind.WAIT_FOR else f"{call.name}\n{call.digest}"


def take(tx: Tx, call: CallRecord) -> dict[str, Any] | None:
    """Returns the input that has come for a waiting call. It stays on the call's row until it is used or given back."""
    before = call.wake_at if call.kind is CallKind.WAIT_FOR else None
    if not call.answer and (given := signals.take(tx, call.run_id, address_of(call), before)):
        _give(tx, call, given)
    return call.answer


def give_back(tx: Tx, call: CallRecord, run_id: int | None = None) -> None:
    """Keeps an input that its call never took. It is kept for `run_id`, or else for the call's own run."""
    if is_awaited_by(call):
        if not run_id:  # a fork has no copy of the call, and so has not taken its event
            published_events.give_back(tx, call)
    elif call.answer and call.kind in (CallKind.WAIT_FOR, CallKind.ASK):
        signals.add(tx, run_id or call.run_id, address_of(call), call.answer)


def keep_outcome_of(tx: Tx, call: CallRecord, now: float) -> None:
    """Keeps again the signal or event of a wait that finished after the task had stopped waiting for it."""
    if is_awaited_by(call):
        return published_events.give_back(tx, call)
    signals.add(tx, call.run_id, call.name, {"value": call.outcome, "actor": "", "at": min(call.started_at, now)})


def drop_answers(tx: Tx, run_id: int) -> None:
    """Drops kept answers, since after a rewind or in a new round the same question may be about something else."""
    for kept in signals.of_run(tx, run_id, calls.ALL):
        if not is_a_signal(kept.name):
            signals.remove(tx, kept)


def is_a_signal(address: str) -> bool:
    return "\n" not in address


def awaits_a_signal(call: CallRecord) -> bool:
    return call.kind is CallKind.WAIT_FOR and not call.answer and not is_awaited_by(call)


def deliver_kept(tx: Tx, run_id: int, waiting: Sequence[CallRecord], *, is_parked: bool) -> bool:
    """Gives each kept signal to the one wait that it can mean. Returns whether any wait has had one.

    A name without its batch item is matched only once the run is parked, when every item has come to its wait.
    """
    waits, has_delivered = list(filter(awaits_a_signal, waiting)), False
    for call in filter(is_awaited_by, waiting):  # an equal wait may have given an event back
        if not call.answer and (event := published_events.next_for(tx, call)):
            _give(tx, call, {"at": event.at})
            has_delivered = True
    for kept in signals.of_run(tx, run_id, MATCHED_AT_ONCE) if waits else ():
        in_time = [call for call in waits if not call.answer and kept.at < (call.wake_at or float("inf"))]
        meant = [call for call in in_time if call.name == kept.name][:1]
        if not meant and not kept.given.get("is_ambiguous"):
            meant = [call for call in in_time if _folded(kept.name) in _names_of(call, is_parked)]
        if len({call.name for call in meant}) > 1:  # it must not go to whichever happens to be left
            signals.update(tx, kept, kept.given | {"is_ambiguous": True})
        elif meant:
            signals.remove(tx, kept)
            _give(tx, meant[0], kept.given)
            has_delivered = True
    return has_delivered


def _give(tx: Tx, call: CallRecord, given: dict[str, Any]) -> None:
    call.answer = given
    calls.update(tx, call, answer=given)


def _names_of(call: CallRecord, without_item: bool) -> set[str]:
    return {_folded(call.name), _folded(call.name.rpartition("]/")[2] if without_item else call.name)}


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().strip()
