"""Handrail: a chat-bot service for long-running work.

Its public API is these names, and the modules `handrail.checks` and `handrail.testing`.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from handrail.runtime.app import App
    from handrail.runtime.budget import Budget
    from handrail.runtime.calls.actions.spec import Action
    from handrail.runtime.calls.approvals import Approval
    from handrail.runtime.calls.batches import Outcome
    from handrail.runtime.calls.evidence import Evidence
    from handrail.runtime.calls.processes import ShellResult
    from handrail.runtime.errors import (
        ChangesRequested,
        CheckFailed,
        Close,
        Expired,
        NotApplied,
        Rejected,
        RequestRefused,
        Retry,
        StepFailed,
    )
    from handrail.runtime.run import Run
    from handrail.runtime.runtime import Runtime
    from handrail.runtime.schedule import Schedule
    from handrail.runtime.schedules.firings import ScheduleStatus
    from handrail.runtime.status import Status, Summary
    from handrail.runtime.values.files import File
    from handrail.storage.records.events import Event

__all__ = [
    "Action",
    "App",
    "Approval",
    "Budget",
    "ChangesRequested",
    "CheckFailed",
    "Close",
    "Event",
    "Evidence",
    "Expired",
    "File",
    "NotApplied",
    "Outcome",
    "Rejected",
    "RequestRefused",
    "Retry",
    "Run",
    "Runtime",
    "Schedule",
    "ScheduleStatus",
    "ShellResult",
    "Status",
    "StepFailed",
    "Summary",
]

_HOMES = {
    "Action": "runtime.calls.actions.spec",
    "App": "runtime.app",
    "Approval": "runtime.calls.approvals",
    "Budget": "runtime.budget",
    "Event": "storage.records.events",
    "Evidence": "runtime.calls.evidence",
    "File": "runtime.values.files",
    "Outcome": "runtime.calls.batches",
    "Run": "runtime.run",
    "Runtime": "runtime.runtime",
    "Schedule": "runtime.schedule",
    "ScheduleStatus": "runtime.schedules.firings",
    "ShellResult": "runtime.calls.processes",
    "Status": "runtime.status",
    "Summary": "runtime.status",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Each is imported when it is first used, or every command would wait for the whole runtime."""
        if name not in __all__:
            raise AttributeError(f"module 'handrail' has no attribute {name!r}")
        return getattr(import_module(f"handrail.{_HOMES.get(name, 'runtime.errors')}"), name)

    def __dir__() -> list[str]:
        return __all__
