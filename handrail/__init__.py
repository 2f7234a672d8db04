"""Handrail: a chat-bot service for long-running work. These names are its public API."""

from handrail.runtime.app import App
from handrail.runtime.calls.checks import Evidence
from handrail.runtime.errors import Close, Expired, RequestRefused, Retry, StepFailed
from handrail.runtime.run import Run
from handrail.runtime.runtime import Runtime
from handrail.runtime.status import Status

__all__ = ["App", "Close", "Evidence", "Expired", "RequestRefused", "Retry", "Run", "Runtime", "Status", "StepFailed"]
