"""The transactions by which a wake-up leaves for Temporal, and comes back as a claim."""

from math import nextafter

from handrail.runtime.calls.actions.attempt import is_in_flight
from handrail.runtime.state import runs as run_state
from handrail.runtime.state.actions import write_off
from handrail.runtime.state.runs import is_claimed, needs_a_worker
from handrail.runtime.state.takeovers import TakeoverPolicy
from handrail.runtime.worker.dispatcher import CLAIMED_AT_ONCE, GUESTS_CLAIMED_AT_ONCE, on_timer
from handrail.storage.records.runs import Interruption, RunRecord, State
from handrail.storage.tables import actions, runs
from handrail.storage.transaction import Notification, Tx

SOONEST_AGAIN, LATEST_AGAIN = 5.0, 60.0


class Superseded(Exception):
    """A later activity attempt has reached the run. This one was delayed, as in a worker that was frozen."""


def next_wake(share: int, now: float, tx: Tx) -> float | None:
    """`share` is how many guests' runs all workers together may execute, or be about to."""
    return runs.next_wake(tx, guests_queued=_room_for_guests(tx, share, now) > 0)


def _room_for_guests(tx: Tx, share: int, now: float) -> int:
    return share - runs.count_running_of_guests(tx) - runs.count_sent_of_guests(tx, now, now + LATEST_AGAIN)


def take_due(policy: TakeoverPolicy, share: int, now: float, tx: Tx) -> list[RunRecord]:
    """Returns the runs to send to Temporal. Each falls due again until it is claimed, so a crash here loses none."""
    sending, room = [], _room_for_guests(tx, share, now)
    of_guests = runs.due(tx, now, GUESTS_CLAIMED_AT_ONCE, queued=room > 0, of_guests=True)
    for run in runs.due(tx, now, CLAIMED_AT_ONCE) + of_guests:
        if needs_a_worker(run) and _takes_a_guests_share(run) and (room := room - 1) < 0:
            run_state.queue(tx, run, now)
        elif needs_a_worker(run):
            waited = 0 if run.state is State.WAITING else now - run.state_since
            run_state.queue(tx, run, now)
            runs.update(tx, run.id, wake_at=now + min(max(waited, SOONEST_AGAIN), LATEST_AGAIN))
            sending.append(run)
        else:
            on_timer(tx, run, now, policy)
    return sending


def put_back(run_ids: list[int], moment: float, tx: Tx) -> None:
    for run in filter(None, (runs.find(tx, run_id) for run_id in run_ids)):
        if needs_a_worker(run) and run.state is not State.WAITING:
            runs.update(tx, run.id, wake_at=moment)


def _takes_a_guests_share(run: RunRecord) -> bool:
    return bool(run.guest_origin and not run.stop)


def is_claimable(tx: Tx, run: RunRecord, share: int, now: float) -> bool:
    """A guest's run for which there is no room is left due, and so is sent again when there is."""
    if _takes_a_guests_share(run) and runs.count_running_of_guests(tx) >= share:
        return False
    is_parked = run.state is State.WAITING and (run.wake_at is None or run.wake_at > now)
    return needs_a_worker(run) and not is_parked


def ask_for(run_id: int, scheduled_at: float, tx: Tx) -> None:
    """Asks the run's worker to let go cleanly. Temporal gives up on a healthy worker when Temporal itself restarts."""
    if (run := runs.find(tx, run_id)) and is_claimed(run) and scheduled_at > runs.attempt_at(tx, run_id):
        runs.update(tx, run_id, attempt_at=nextafter(scheduled_at, 0))
        tx.notify(Notification.RELEASE, f"{run.id} {run.claim}")


def claim(
    run_id: int, scheduled_at: float, share: int, now: float, tx: Tx, worker: str | None = None
) -> RunRecord | None:
    """Claims the run, or returns None if it is not due. A newer attempt means that the last one ended or was lost."""
    if not (run := runs.find(tx, run_id)) or run.reporter:
        return None
    if scheduled_at < (latest := runs.attempt_at(tx, run_id)):
        raise Superseded
    if scheduled_at > latest:
        runs.update(tx, run_id, attempt_at=scheduled_at, worker=worker)
        run = _take_from_a_lost_worker(tx, run, now)
    return run_state.claim(tx, run, now) if is_claimable(tx, run, share, now) else None


def _take_from_a_lost_worker(tx: Tx, run: RunRecord, now: float) -> RunRecord:
    for action in actions.alive_in(tx, run.id):
        if not is_in_flight(action.key):
            write_off(tx, action, now, is_dead=False)
    if is_claimed(run):
        run_state.requeue_after_fault(tx, run, now, Interruption.LOST)
        return runs.get(tx, run.id)
    return run
