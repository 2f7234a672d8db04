import asyncio
import re
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from uuid import uuid4

from rich.console import Console
from rich.text import Text

from handrail.adapters.adapter import Accept, Rate
from handrail.adapters.errors import Refused
from handrail.adapters.messages import MAX_UPLOAD_BYTES, TERMINAL, Button, Card, Message, Place, Press, Upload
from handrail.adapters.terminal.rendering import Side, on_side, render
from handrail.text import printable

_BUTTON_NUMBER = re.compile(r"[#＃](\d\d?)")


class TerminalAdapter:
    """One person's private chat, and any that they play a guest in.

    `#2` presses the second button of the latest message that has any, on the side that the line is typed on.
    """

    platform = TERMINAL

    def __init__(
        self, person: str, lines: AsyncIterator[str], console: Console, files: Path, show_edit: Callable[[Card], None]
    ) -> None:
        """Printed text cannot be changed, so an edit goes to `show_edit`. Files are saved in `files`."""
        self.input_ended = asyncio.Event()
        self.sender = person
        """Who the next line is from."""
        self.chat = person
        """The chat that the next line is written in."""
        self.attached: Upload | None = None
        """A file that goes with the next line. Its handle is its path."""
        self.side_of: Callable[[str], Side] = lambda chat: Side()
        self._lines = lines
        self._console = console
        self._files = files
        self._show_edit = show_edit
        self._latest_buttons: dict[str, tuple[str, tuple[Button, ...]]] = {}
        """By side, each after the key of their message."""
        self._shown: dict[str, list[str]] = {}
        """Once there are two sides, the lines of each message by its key, and of each chat's latest by the chat."""

    async def listen(self, accept: Accept) -> None:
        async for line in self._lines:
            if line.strip() or self.attached:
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
        side = self.side_of(place.chat)
        self._print(text := render(part), side)
        if side.heading:
            self._shown[key] = self._shown[place.chat] = text.plain.splitlines()
        for file in part.files:
            path = self._files / Path(printable(file.name)).name
            try:
                if path.exists() and path.read_bytes() != file.content:  # an earlier message still points to that one
                    path = self._files / sha256(file.content).hexdigest()[:8] / path.name
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(file.content)
            except OSError as error:
                raise Refused(f"cannot save {path}: {error}") from None
            self._print(Text(f"📎 {printable(str(path))}"), side)
        if part.buttons:
            self._latest_buttons[side.guest] = key, part.buttons
        return key

    async def edit(self, place: Place, ref: str, part: Card) -> None:
        # The buttons on the screen stay as printed, so their numbers must keep their meaning.
        side, text = self.side_of(place.chat), render(replace(part, buttons=()))
        if not side.guest:
            self._show_edit(part)
        # Most news between the two sides is an edit, which the next one would push off the bar.
        lines, before = text.plain.splitlines(), self._shown.get(ref)
        if not (before and lines):
            return
        if side.guest and set(lines) - {*before, *self._shown[place.chat]}:
            self._print(text, replace(side, heading=side.edited))
        elif not (side.guest or part.title) and lines[0] != before[0]:  # such as that a reply has been delivered
            self._print(Text(lines[0]), side)
        self._shown[ref] = lines

    async def find(self, place: Place, part: Card, *, key: str, reply_to: str = "", since: float) -> str | None:
        raise Refused("a terminal keeps no history")

    async def download(self, upload: Upload) -> bytes:
        try:
            with open(upload.handle, "rb") as file:
                return file.read(MAX_UPLOAD_BYTES)
        except OSError as error:
            raise Refused(str(error.strerror)) from None

    @property
    def button_count(self) -> int:
        return len(self._buttons()[1])

    def lacks_button(self, line: str) -> bool:
        """Whether the line would press a button, but none has its number."""
        number = _BUTTON_NUMBER.fullmatch(line.strip())
        return number is not None and not 0 < int(number[1]) <= self.button_count

    def _buttons(self) -> tuple[str, tuple[Button, ...]]:
        return self._latest_buttons.get(self.side_of(self.chat).guest, ("", ()))

    def _print(self, text: Text, side: Side) -> None:
        if text:
            self._console.print(on_side(text, side), end="\n\n", soft_wrap=True)

    def _incoming(self, line: str) -> Message | Press:
        identity, place = f"{TERMINAL}:{uuid4().hex}", Place(self.chat)
        upload, self.attached = self.attached, None
        if (number := _BUTTON_NUMBER.fullmatch(line)) and not self.lacks_button(line):
            ref, buttons = self._buttons()
            data = buttons[int(number[1]) - 1].data
            return Press(id=identity, place=place, sender=self.sender, private=True, ref=ref, data=data)
        files = (upload,) if upload else ()
        return Message(
            id=identity, place=place, sender=self.sender, private=True, text=line, addressed=True, files=files
        )
