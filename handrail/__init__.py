"""Handrail: a chat-bot service for long-running work.

Its public API is these names, and the modules `handrail.checks` and `handrail.testing`.
"""

from handrail.runtime.app import App
from handrail.runtime.budget import Budget
from handrail.runtime.calls.checks import Evidence
from handrail.runtime.effects.writes import Action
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
from handrail.runtime.scheduling.schedule import Schedule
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
