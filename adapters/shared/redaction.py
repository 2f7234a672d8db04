"""Keeps credentials out of error messages and out of the SDKs' own logs."""

import logging
import re
from collections.abc import Iterable

_SOCKET_TICKET = r"(?<=ticket=)[^&\s'\"]+"


class Redactor(logging.Filter):
    """Filters the named loggers from now until `detach`."""

    def __init__(self, secrets: Iterable[str | None], *, loggers: Iterable[str]) -> None:
        super().__init__()
        self._pattern = re.compile("|".join([*(re.escape(secret) for secret in secrets if secret), _SOCKET_TICKET]))
        self._loggers = [logging.getLogger(name) for name in loggers]
        for logger in self._loggers:
            logger.addFilter(self)

    def redact(self, text: str) -> str:
        return self._pattern.sub("[redacted]", text)

    def filter(self, record: logging.LogRecord) -> bool:
        message = record.getMessage()
        if self._pattern.search(message):
            record.msg, record.args = self.redact(message), None
        return True

    def detach(self) -> None:
        for logger in self._loggers:
            logger.removeFilter(self)
