"""The transactions by which a wake-up leaves for Temporal, and comes back as a claim."""

from handrail.runtime import states
from handrail.runtime.dispatch import CLAIMED_AT_ONCE, needs_a_worker, tend
from handrail.runtime.effects.flight import is_in_the_air
from handrail.runtime.stopping.takeovers import Policy
from handrail.storage.outside_records import ActionState
from handrail.storage.records import Interruption, RunRecord, State
from handrail.storage.tables import actions, runs
from handrail.storage.transaction import Tx

SOONEST_AGAIN, LATEST_AGAIN = 5.0, 60.0


class Superseded(Exception):
    """A later attempt has come for the run. This one was held up, as in a worker that was frozen."""


def take_due(policy: Policy, now: float, tx: Tx) -> list[RunRecord]:
    """Those to be sent. Each stays due at a later time until it is claimed, so a relay that dies loses none."""
    sending = []
    for run in runs.due(tx, now, CLAIMED_AT_ONCE):
        if needs_a_worker(run):
            waited = 0 if run.state is State.WAITING else now - run.state_since
            states.queue(tx, run, now)
            runs.update(tx, run.id, wake_at=now + min(max(waited, SOONEST_AGAIN), LATEST_AGAIN))
            sending.append(run)
        else:
            tend(tx, run, now, policy)
    return sending


def put_back(run_ids: list[int], moment: float, tx: Tx) -> None:
    for run in filter(None, (runs.find(tx, run_id) for run_id in run_ids)):
        if needs_a_worker(run) and run.state is not State.WAITING:
            runs.update(tx, run.id, wake_at=moment)


def is_claimable(run: RunRecord, now: float) -> bool:
    is_parked = run.state is State.WAITING and (run.wake_at is None or run.wake_at > now)
    return needs_a_worker(run) and not is_parked


def claim(run_id: int, scheduled_at: float, now: float, tx: Tx) -> RunRecord | None:
    """None if there is nothing to do. Temporal schedules an attempt only once the one before has ended or is lost."""
    if not (run := runs.find(tx, run_id)) or run.reporter:
        return None
    if scheduled_at < (latest := runs.attempt_at(tx, run_id)):
        raise Superseded
    if scheduled_at > latest:
        runs.update(tx, run_id, attempt_at=scheduled_at)
        run = _take_from_a_lost_worker(tx, run, now)
    return states.claim(tx, run, now) if is_claimable(run, now) else None


def _take_from_a_lost_worker(tx: Tx, run: RunRecord, now: float) -> RunRecord:
    for action in actions.alive_in(tx, run.id):
        if not is_in_the_air(action.key):
            # Its machine may be cut off and not dead. No timeout ends a command there, or a thread that has outrun one.
            is_bounded = action.ended_at and action.state is ActionState.SENDING and not action.is_command
            actions.update(tx, action, alive=0, ended_at=max(action.ended_at or 0, now) if is_bounded else None)
    if run.state is State.RUNNING or (run.stop and run.stop.attended):
        states.requeue_after_fault(tx, run, now, Interruption.CRASH)
        return runs.get(tx, run.id)
    return run
