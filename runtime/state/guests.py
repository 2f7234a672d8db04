"""Ends the runs of a guest who has been blocked, or has long gone."""

from collections.abc import Iterable

from handrail.runtime.state import runs as run_state
from handrail.runtime.state import takeovers as takeover_state
from handrail.storage.records.runs import Cause, Reason, RunRecord, State, Takeover
from handrail.storage.tables import actions
from handrail.storage.transaction import Tx


def end_runs_of_blocked(tx: Tx, unfinished: Iterable[RunRecord], operator: str, now: float) -> None:
    """Closes each run, unless it has begun an action or another operator has it. Those go or stay with operators."""
    for run in unfinished:
        takeover = Takeover(cause="block", by=operator)
        if run.open_takeover and run.open_takeover.cause == "restore":  # It may have acted after the backup was made.
            continue
        is_anothers = run.open_takeover and run.open_takeover.owner not in ("", operator)
        if not (run.stop or run.state is State.RUNNING or is_anothers or actions.any_begun(tx, run.id)):
            run_state.close(tx, run, now, run_state.closed_by(takeover), operator)
        elif run.state is not State.HELD:
            takeover_state.begin(tx, run, now, takeover)


def close_abandoned(tx: Tx, run: RunRecord, question: str, now: float) -> None:
    """Closes a run whose guest never answered, which would otherwise count against the limits for ever."""
    run_state.close(tx, run, now, Reason(cause=Cause.EXPIRED, name=question, detail={"call": "ask"}))
