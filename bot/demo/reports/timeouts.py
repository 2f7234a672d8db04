"""Makes a read time out on purpose, to demonstrate retries."""

from pathlib import Path
from typing import Literal

from handrail.bot.demo.language import message

Timeout = Literal["no", "once", "always"]


def time_out(when: Timeout, marker: Path) -> None:
    """Raise a timeout if `when` asks for one. The marker file remembers a single timeout across a restart."""
    if when == "no" or (when == "once" and marker.exists()):
        return
    if when == "once":
        marker.parent.mkdir(parents=True, exist_ok=True)
        marker.touch()
    raise TimeoutError(message("demo_report.timed_out", when=when))
