"""The process's log, on standard error."""

import logging
import sys
from collections.abc import Iterable


class _Redacting(logging.Formatter):
    """Works on the finished line, so it also covers tracebacks and what task code logs."""

    def __init__(self, secrets: Iterable[str]) -> None:
        super().__init__("%(asctime)s %(levelname)s %(message)s")
        self._secrets = sorted(filter(None, secrets), key=len, reverse=True)

    def format(self, record: logging.LogRecord) -> str:
        line = super().format(record)
        for secret in self._secrets:
            line = line.replace(secret, "[redacted]")
        return line


class _ToCurrentStderr(logging.Handler):
    """The terminal chat replaces sys.stderr, so as to print above its prompt."""

    def emit(self, record: logging.LogRecord) -> None:
        try:
            print(self.format(record), file=sys.stderr, flush=True)
        except Exception:
            self.handleError(record)


def start_logging(secrets: Iterable[str], level: int) -> None:
    """`level` is for Handrail's own lines. Libraries stay at warnings, unless task code has set them lower."""
    root = logging.getLogger()
    if not root.handlers:
        root.addHandler(_ToCurrentStderr())
    for handler in root.handlers:
        handler.setFormatter(_Redacting(secrets))
    logging.getLogger("handrail").setLevel(level)
