"""Flushing to disk in a way that survives a power cut."""

import fcntl
import os
from contextlib import suppress


def flush(descriptor: int) -> None:
    """Returns once the file or folder would outlast a power cut. On macOS, `fsync` stops at the drive's cache."""
    if full_sync := getattr(fcntl, "F_FULLFSYNC", None):
        with suppress(OSError):  # some network file systems lack it
            fcntl.fcntl(descriptor, full_sync)
            return
    os.fsync(descriptor)
