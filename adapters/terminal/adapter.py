import asyncio
import re
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from uuid import uuid4

from rich.console import Console

from handrail.adapters.adapter import Accept, Rate
from handrail.adapters.errors import Refused
from handrail.adapters.messages import TERMINAL, Button, Card, Message, Place, Press, Upload
from handrail.adapters.shared.plain_text import printable
from handrail.adapters.terminal.rendering import render

_BUTTON_NUMBER = re.compile(r"[#＃](\d\d?)")


class TerminalAdapter:
    """One person's private chat. `#2` presses the second button of the latest message that has any."""

    platform = TERMINAL

    def __init__(
        self, person: str, lines: AsyncIterator[str], console: Console, files: Path, show_edit: Callable[[Card], None]
    ) -> None:
        """Printed text cannot be changed, so an edit goes to `show_edit`. Files are saved in `files`."""
        self.input_ended = asyncio.Event()
        self.sender = person
        """Who the next line is from. The chat stays the same."""
        self._chat = person
        self._lines = lines
        self._console = console
        self._files = files
        self._show_edit = show_edit
        self._buttons: tuple[Button, ...] = ()
        self._buttons_ref = ""

    async def listen(self, accept: Accept) -> None:
        async for line in self._lines:
            if line.strip():
                await accept(self._incoming(line.strip()))
        self.input_ended.set()

    async def close(self) -> None:
        self._console.file.flush()

    def problem(self) -> str | None:
        return None

    def rates(self, place: Place, *, editing: bool) -> Sequence[Rate]:
        return ()

    def split(self, card: Card) -> list[Card]:
        return [replace(card, files=()), *(Card(files=(file,)) for file in card.files)]

    async def send(self, place: Place, part: Card, *, key: str, reply_to: str = "") -> str:
        if text := render(part):
            self._console.print(text, end="\n\n", soft_wrap=True)
        for file in part.files:
            path = self._files / Path(printable(file.name)).name
            try:
                if path.exists() and path.read_bytes() != file.content:  # an earlier message still points to that one
                    path = self._files / sha256(file.content).hexdigest()[:8] / path.name
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(file.content)
            except OSError as error:
                raise Refused(f"cannot save {path}: {error}") from None
            self._console.out(f"📎 {printable(str(path))}\n", highlight=False)
        if part.buttons:
            self._buttons, self._buttons_ref = part.buttons, key
        return key

    async def edit(self, place: Place, ref: str, part: Card) -> None:
        # The buttons on the screen stay as printed, so their numbers must keep their meaning.
        self._show_edit(part)

    async def find(self, place: Place, part: Card, *, key: str, reply_to: str = "", since: float) -> str | None:
        raise Refused("a terminal keeps no history")

    async def download(self, upload: Upload) -> bytes:
        raise Refused("a terminal has no attachments; give the file's path instead")

    @property
    def button_count(self) -> int:
        return len(self._buttons)

    def lacks_button(self, line: str) -> bool:
        """Whether the line would press a button, but none has its number."""
        number = _BUTTON_NUMBER.fullmatch(line.strip())
        return number is not None and not 0 < int(number[1]) <= len(self._buttons)

    def _incoming(self, line: str) -> Message | Press:
        identity, place = f"{TERMINAL}:{uuid4().hex}", Place(self._chat)
        if (number := _BUTTON_NUMBER.fullmatch(line)) and not self.lacks_button(line):
            data = self._buttons[int(number[1]) - 1].data
            return Press(id=identity, place=place, sender=self.sender, private=True, ref=self._buttons_ref, data=data)
        return Message(id=identity, place=place, sender=self.sender, private=True, text=line, addressed=True)
