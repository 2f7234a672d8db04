"""What becomes of the runs of a worker process that is known to be dead.

The problem. One run's code can kill or freeze a worker that many runs share. Charging them all would block the
innocent, and charging none would let the culprit kill one worker after another.

The rule. A run is blocked only on proof: it was seen to keep the worker frozen, or a worker failed with no other run in
it. Short of that, the suspects are isolated in groups, each with a worker of its own, and a group whose worker fails is
halved. A run that the evidence points to gets a group to itself, and the rest then go back to the shared worker, unless
they have been cut off before. A kill from outside looks like the kernel's when memory runs out, so it takes two of
those to block even a run that was alone.

A run stays in its group until nothing of it is left in that group's worker. So its threads and its actions in flight
are always in the worker that would see its stop through.

In a cluster, Temporal chooses the worker, so no run can be isolated. There a run blocks when the evidence has pointed
to it twice, and a repeated fault that points to nobody is charged to all, like any crash.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from handrail.runtime.state import cleanup
from handrail.runtime.state import runs as run_state
from handrail.runtime.state.actions import write_off
from handrail.runtime.state.runs import is_claimed
from handrail.storage.records.calls import CallState
from handrail.storage.records.events import EventKind
from handrail.storage.records.runs import Advice, Cause, Interruption, Reason, RunRecord, State
from handrail.storage.records.suspects import SHARED, Suspect
from handrail.storage.tables import actions, calls, events, runs, suspects
from handrail.storage.transaction import Notification, Tx

STRIKES_TO_BLOCK = 2

_CAUSES = {Interruption.WORKER_DIED: Cause.CRASHED_WORKER, Interruption.WORKER_FROZE: Cause.FROZE_WORKER}


@dataclass(frozen=True)
class WorkerId:
    group_id: int = SHARED
    name: str = ""
    """In a cluster, which has no groups, the name under which the worker claims runs."""

    def has(self, tx: Tx, run_ids: Collection[int]) -> set[int]:
        """Returns those of the runs whose work, if they have any in flight, is in this worker."""
        if self.name:
            return {run_id for run_id in run_ids if runs.worker_of(tx, run_id) == self.name}
        known = suspects.by_run(tx)
        return {run_id for run_id in run_ids if known.get(run_id, Suspect(run_id)).group_id == self.group_id}

    def claimed(self, tx: Tx) -> list[RunRecord]:
        found = list(filter(is_claimed, runs.under_way(tx)))
        ours = self.has(tx, [run.id for run in found])
        return [run for run in found if run.id in ours]


@dataclass(frozen=True)
class Diagnosis:
    """Why a worker ended, and which runs that points to."""

    fault: Interruption
    detail: dict[str, Any] = field(default_factory=dict)
    """How it ended, for the reason of a run that blocks."""
    sites: Mapping[int, dict[str, Any]] = field(default_factory=dict)
    """The runs that the evidence points to, each with its file, line and stack if those are known."""
    is_proof: bool = False
    """True if there is one such run, and it is certainly the culprit."""
    may_be_from_outside: bool = False


@dataclass
class Recovery:
    """The ids of the runs, by what became of them."""

    culprits: list[int] = field(default_factory=list)
    isolated: list[int] = field(default_factory=list)
    forced: list[int] = field(default_factory=list)


def recover(
    worker: WorkerId, diagnosis: Diagnosis, advice: Mapping[str, Advice | None], now: float, tx: Tx
) -> Recovery:
    """Moves on every run of a dead worker. `advice` is each task's, for a takeover that ends here."""
    alive = actions.still_alive(tx)
    ours = worker.has(tx, {action.run_id for action in alive})
    for action in alive:
        if action.run_id in ours:
            write_off(tx, action, now, is_dead=True)
    claimed, known, recovery = worker.claimed(tx), suspects.by_run(tx), Recovery()
    accused = _accuse(worker, diagnosis, claimed, known) if diagnosis.fault in _CAUSES else {}
    has_a_lead = not diagnosis.sites.keys().isdisjoint(accused)
    for run in claimed:
        suspect = accused.get(run.id)
        report: dict[str, Any] = {"items": None, "advice": advice.get(run.task)}
        report |= {"forced_by": run.stop.forced.by} if run.stop and run.stop.forced else {}
        if suspect and suspect.strikes >= STRIKES_TO_BLOCK:
            _block(tx, run, diagnosis, report, now)
            recovery.culprits.append(run.id)
        elif run.stop and run.stop.forced:
            cleanup.release_after_fault(tx, run, now, Interruption.FORCED)
            run_state.finish_stop(tx, run, now, report)
            recovery.forced.append(run.id)
        elif worker.name and suspect and suspect.faults > 1 and not has_a_lead:
            run_state.requeue_after_fault(tx, run, now, Interruption.CRASH)
        else:
            run_state.requeue_uncharged(tx, run, now, diagnosis.fault)
    rest = [run for run in claimed if run.id in accused and run.id not in recovery.culprits + recovery.forced]
    groups = [] if worker.name else _groups(rest, accused, diagnosis, has_a_lead)
    for group in groups:
        group_id = suspects.new_group(tx)
        for run in group:
            accused[run.id].group_id = group_id
            suspects.save(tx, accused[run.id])
            recovery.isolated.append(run.id)
            if known.get(run.id, Suspect(run.id)).group_id == SHARED or run.id in diagnosis.sites:
                events.append(tx, run.id, EventKind.ISOLATED, now, diagnosis.sites.get(run.id, {}))
    for run in rest:
        if run.id not in recovery.isolated:
            suspects.save(tx, accused[run.id])
    for group_id in {worker.group_id, SHARED}:
        clear(suspects.at_rest(tx, group_id), tx)
    return recovery


def sharing_its_worker(run_id: int, tx: Tx) -> int:
    """Counts the other runs that ending this one's worker would interrupt."""
    suspect = suspects.by_run(tx).get(run_id, Suspect(run_id))
    worker = WorkerId(suspect.group_id, runs.worker_of(tx, run_id) or "")
    return sum(run.id != run_id for run in worker.claimed(tx))


def to_be_ended(workers: list[WorkerId], forced_before: float, tx: Tx) -> list[WorkerId]:
    """Returns those of the workers that have a run whose stop was forced before that time."""
    stops = {run.id: run.stop for run in runs.being_forced(tx) if run.stop and run.stop.attended}
    due = [run_id for run_id, stop in stops.items() if stop.forced and stop.forced.at <= forced_before]
    return [worker for worker in workers if due and worker.has(tx, due)]


def ask_to_drain(worker: WorkerId, tx: Tx) -> None:
    for run in worker.claimed(tx):
        tx.notify(Notification.DRAIN, f"{run.id} {run.claim}")


def clear(fencing_tokens: Mapping[int, int], tx: Tx) -> None:
    """Ends the suspicion of runs that were at rest with these tokens, unless they have moved since."""
    for run_id, token in fencing_tokens.items():
        if (run := runs.find(tx, run_id)) and run.claim == token:
            suspects.remove(tx, run_id)


def dissolve(group_id: int, tx: Tx) -> None:
    """Sends a group's runs back to the shared worker. Call it only while the group has no worker."""
    for suspect in suspects.by_run(tx).values():
        if suspect.group_id == group_id:
            suspect.group_id = SHARED
            suspects.save(tx, suspect)


def _accuse(
    worker: WorkerId, diagnosis: Diagnosis, claimed: list[RunRecord], known: Mapping[int, Suspect]
) -> dict[int, Suspect]:
    """Counts the fault against each run. Those that are not isolated afterwards are in the shared worker."""
    is_alone = worker.group_id != SHARED and sum(each.group_id == worker.group_id for each in known.values()) == 1
    accused = {}
    for run in claimed:
        before = known.get(run.id)
        before = before if before and before.steps_used == run.steps_used else Suspect(run.id)
        is_named = diagnosis.sites.keys() == {run.id}
        is_proven = (is_named and diagnosis.is_proof) or (is_alone and not diagnosis.may_be_from_outside)
        strikes = STRIKES_TO_BLOCK if is_proven else before.strikes + (is_named if worker.name else is_alone)
        accused[run.id] = Suspect(run.id, SHARED, run.steps_used, before.faults + 1, strikes)
    return accused


def _groups(
    found: list[RunRecord], accused: Mapping[int, Suspect], diagnosis: Diagnosis, has_a_lead: bool
) -> list[list[RunRecord]]:
    """Halves those that the evidence points to, and the others who need isolating, each apart."""
    if diagnosis.is_proof:
        return []
    named = [run for run in found if run.id in diagnosis.sites]
    others = [run for run in found if run.id not in diagnosis.sites and (accused[run.id].faults > 1 or not has_a_lead)]
    return [half for part in (named, others) for half in _halves(part) if half]


def _halves(found: list[RunRecord]) -> tuple[list[RunRecord], list[RunRecord]]:
    """Runs of one task stay together, since they are likely to be guilty or innocent together."""
    ordered = sorted(found, key=lambda run: (run.task, run.id))
    return ordered[: len(found) // 2], ordered[len(found) // 2 :]


def _block(tx: Tx, run: RunRecord, diagnosis: Diagnosis, report: dict[str, Any], now: float) -> None:
    """A culprit that was asked to stop is stopped here, since the replay that a stop makes could do the same again."""
    running = calls.in_state(tx, run.id, CallState.RUNNING)
    spent = cleanup.release_after_fault(tx, run, now, diagnosis.fault)
    detail = diagnosis.detail | diagnosis.sites.get(run.id, {}) | ({"others": spent} if spent else {})
    reason = Reason(cause=_CAUSES[diagnosis.fault], detail=detail)
    if len(running) == 1:
        reason.name, reason.occurrence = running[0].name, running[0].occurrence
    if not run.stop:
        return run_state.halt(tx, run, now, State.BLOCKED, reason)
    run.stop.was = reason
    run_state.finish_stop(tx, run, now, report)
