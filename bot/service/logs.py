"""The process's log, on standard error."""

import json
import logging
import re
import sys
from collections.abc import Iterable
from datetime import UTC, datetime

from handrail.bot.settings.schema import Settings
from handrail.runtime.base.thread_marks import current_run
from handrail.runtime.ids import run_name
from handrail.storage.secrets import blank

log = logging.getLogger(__name__)

_NAMES_A_RUN = re.compile(r"\bR[0-9]+\b")


class _Redacting(logging.Formatter):
    """Redacts the formatted message, so that tracebacks and what task code logs are covered too."""

    def __init__(self, secrets: Iterable[str], as_json: bool) -> None:
        super().__init__()
        self._secrets = list(secrets)
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        message = blank(super().format(record), self._secrets, "[redacted]")
        named = _NAMES_A_RUN.search(message) if record.name.startswith("handrail.") else None
        current = run_name(current_run.get()) if current_run.get() else ""
        if not self._as_json:
            run = f"{current}: " if current and not named else ""
            return f"{self.formatTime(record)} {record.levelname} {run}{message}"
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        run = current or (named[0] if named else "")
        fields = {"time": time, "level": record.levelname.lower(), "logger": record.name, "run": run or None}
        return json.dumps(fields | {"message": message}, ensure_ascii=False)


class _ToCurrentStderr(logging.Handler):
    """The terminal chat replaces sys.stderr, so as to print above its prompt."""

    def emit(self, record: logging.LogRecord) -> None:
        try:
            # One write, so that the lines of a worker and its parent cannot run together.
            print(self.format(record) + "\n", end="", file=sys.stderr, flush=True)
        except Exception:
            self.handleError(record)


def start_logging(settings: Settings, level: str) -> None:
    """`level` is for Handrail's own lines. Libraries stay at warnings, unless task code has set them lower."""
    root = logging.getLogger()
    if not root.handlers:
        root.addHandler(_ToCurrentStderr())
    for handler in root.handlers:
        handler.setFormatter(_Redacting(settings.secrets(), as_json=settings.log.format == "json"))
    logging.getLogger("handrail").setLevel(level)


def log_state_change(move: str) -> None:
    run, state = move.split()
    if state != "queued":
        log.info("%s is %s", run, state)
