"""The read that is made to time out."""

from pathlib import Path
from typing import Literal

Timeout = Literal["no", "once", "always"]


def time_out(when: Timeout, marker: Path) -> None:
    """That it has happened is noted on disk, since memory would forget it at a restart."""
    if when == "no" or (when == "once" and marker.exists()):
        return
    if when == "once":
        marker.parent.mkdir(parents=True, exist_ok=True)
        marker.touch()
    raise TimeoutError(f"the read timed out, as timeout={when} asks")
