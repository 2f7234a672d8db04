"""A wrapped command's output passes through unchanged, and only its end is kept."""

import os
import select
import subprocess
import termios
import threading
import tty
from contextlib import suppress

from handrail.runtime.base.terminal import Tail

CHUNK_BYTES = 65_536
KEPT_CHARACTERS = 32_768
MAX_PIPE_BYTES = 1_048_576
POLL_SECONDS = 0.05


class OutputForwarder:
    """Copies the command's output to one of our own streams. If that is a terminal, the command sees one too."""

    def __init__(self, destination: int, tail: Tail) -> None:
        self._destination = destination
        self._tail = tail
        self._source, self.write_end = os.openpty() if os.isatty(destination) else os.pipe()
        if os.isatty(destination):
            tty.setraw(self.write_end)
            termios.tcsetwinsize(self.write_end, termios.tcgetwinsize(destination))
        self._command_has_ended = False
        self._thread = threading.Thread(target=self._forward, daemon=True)

    def begin(self) -> None:
        os.close(self.write_end)
        self._thread.start()

    def finish(self, timeout: float | None) -> None:
        self._command_has_ended = True
        self._thread.join(timeout)

    def _forward(self) -> None:
        since_the_end = 0
        # If our own reader has gone, closing the source gives the command the broken pipe that it would have had.
        with suppress(OSError), open(self._source, "rb", buffering=0) as source:
            while since_the_end <= MAX_PIPE_BYTES:
                has_ended = self._command_has_ended
                if select.select([source], [], [], POLL_SECONDS)[0]:
                    self._tail.add(self._destination, chunk := source.read(CHUNK_BYTES) or b"")
                    if not chunk:
                        return
                    self._write(memoryview(chunk))
                    since_the_end += has_ended * max(len(chunk), CHUNK_BYTES // 16)
                elif has_ended:
                    break
            self._tail.add(self._destination, b"")
            # Something that it left in the background still has the pipe, and must outlive us.
            subprocess.Popen(
                ["cat"], stdin=source, stdout=self._destination, stderr=subprocess.DEVNULL, process_group=0
            )

    def _write(self, chunk: memoryview) -> None:
        while chunk:
            try:
                chunk = chunk[os.write(self._destination, chunk) :]
            except BlockingIOError:
                select.select([], [self._destination], [])
