"""Each run has one workflow while it has wake-ups. Changing the workflow's commands would break those that are open."""

from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy

WORKFLOW, ACTIVITY, WAKE = "handrail.run", "handrail.advance", "wake"

_FOR_EVER = timedelta(days=3650)
_UNTIL_IT_ENDS = RetryPolicy(initial_interval=timedelta(seconds=0.2), maximum_interval=timedelta(seconds=2))


@workflow.defn(name=WORKFLOW, sandboxed=False)
class Dispatch:
    def __init__(self) -> None:
        self._is_woken = True

    @workflow.signal(name=WAKE)
    def wake(self) -> None:
        self._is_woken = True

    @workflow.run
    async def run(self, run_id: int, heartbeat_seconds: float) -> None:
        while self._is_woken:
            if workflow.info().is_continue_as_new_suggested():
                workflow.continue_as_new(args=[run_id, heartbeat_seconds])
            self._is_woken = False
            await workflow.execute_activity(
                ACTIVITY,
                run_id,
                start_to_close_timeout=_FOR_EVER,
                heartbeat_timeout=timedelta(seconds=heartbeat_seconds),
                retry_policy=_UNTIL_IT_ENDS,
            )
