"""Handrail: a chat-bot service for long-running work.

Its public API is these names, and the modules `handrail.checks` and `handrail.testing`.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from handrail.runtime.app import App
    from handrail.runtime.budget import Budget
    from handrail.runtime.calls.actions.spec import Action
    from handrail.runtime.calls.evidence import Evidence
    from handrail.runtime.errors import (
        ChangesRequested,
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
    from handrail.runtime.status import Status
    from handrail.runtime.values.files import File

__all__ = [
    "Action",
    "App",
    "Budget",
    "ChangesRequested",
    "Close",
    "Evidence",
    "Expired",
    "File",
    "NotApplied",
    "Rejected",
    "RequestRefused",
    "Retry",
    "Run",
    "Runtime",
    "Schedule",
    "Status",
    "StepFailed",
]

_HOMES = {
    "Action": "calls.actions.spec",
    "App": "app",
    "Budget": "budget",
    "Evidence": "calls.evidence",
    "File": "values.files",
    "Run": "run",
    "Runtime": "runtime",
    "Schedule": "schedule",
    "Status": "status",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Each is imported when it is first used, or every command would wait for the whole runtime."""
        if name not in __all__:
            raise AttributeError(f"module 'handrail' has no attribute {name!r}")
        return getattr(import_module(f"handrail.runtime.{_HOMES.get(name, 'errors')}"), name)

    def __dir__() -> list[str]:
        return __all__
