"""A wrapped command's output passes through unchanged, and only its end is kept."""

import os
import re
import select
import subprocess
import termios
import threading
import tty
from collections.abc import Sequence
from contextlib import suppress

from rich.text import Text

from handrail.adapters.shared.plain_text import printable
from handrail.runtime.scripts.messages import MAX_OUTPUT_CHARACTERS
from handrail.storage.secrets import SHORTEST_SECRET, blank

CHUNK_BYTES = 65_536
KEPT_BYTES = 32_768
KEPT_LINES = 20
LINE_CHARACTERS = 400
MOST_LEFT_IN_A_PIPE = 1_048_576
LOOK_UP_EVERY = 0.05


class Tail:
    def __init__(self, secrets: Sequence[str]) -> None:
        self._secrets = secrets
        self._kept = b""
        self._lock = threading.Lock()

    def add(self, chunk: bytes) -> None:
        with self._lock:
            self._kept = (self._kept + chunk)[-KEPT_BYTES:]

    def text(self) -> str:
        """As a terminal would show it: no colours, and of a line that was redrawn only the last version."""
        whole = _without_unfinished_secret(blank(self._kept.decode(errors="replace"), self._secrets), self._secrets)
        lines = [line.rstrip("\r") for line in whole.split("\n") if line.strip()][-KEPT_LINES:]
        plain = (blank(Text.from_ansi(line).plain, self._secrets).rstrip() for line in lines)
        shown = (re.sub(rf"^.+(.{{{LINE_CHARACTERS}}})$", r"…\1", line) for line in plain)
        return printable("\n".join(shown))[-MAX_OUTPUT_CHARACTERS:]


def _without_unfinished_secret(text: str, secrets: Sequence[str]) -> str:
    """A buffer may have been flushed in the middle of one."""
    starts = (secret[:length] for secret in secrets for length in range(len(secret), SHORTEST_SECRET, -1))
    return text.removesuffix(max(filter(text.endswith, starts), key=len, default=""))


class Passage:
    """From the command to one of our own streams. If that is a terminal, the command sees one too."""

    def __init__(self, destination: int, tail: Tail) -> None:
        self._destination = destination
        self._tail = tail
        self._source, self.entrance = os.openpty() if os.isatty(destination) else os.pipe()
        if os.isatty(destination):
            tty.setraw(self.entrance)
            termios.tcsetwinsize(self.entrance, termios.tcgetwinsize(destination))
        self._command_has_ended = False
        self._thread = threading.Thread(target=self._pass_on, daemon=True)

    def begin(self) -> None:
        os.close(self.entrance)
        self._thread.start()

    def finish(self, timeout: float | None) -> None:
        self._command_has_ended = True
        self._thread.join(timeout)

    def _pass_on(self) -> None:
        since_the_end = 0
        # If nobody reads ours any more, closing the source tells the command so, as it would have been told.
        with suppress(OSError), open(self._source, "rb", buffering=0) as source:
            while since_the_end <= MOST_LEFT_IN_A_PIPE:
                has_ended = self._command_has_ended
                if select.select([source], [], [], LOOK_UP_EVERY)[0]:
                    if not (chunk := source.read(CHUNK_BYTES)):
                        return
                    self._tail.add(chunk)
                    self._write(memoryview(chunk))
                    since_the_end += has_ended * max(len(chunk), CHUNK_BYTES // 16)
                elif has_ended:
                    break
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
