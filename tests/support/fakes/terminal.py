"""A keyboard and a screen, read back as posts."""

import asyncio
import io
import re
from pathlib import Path

from handrail.adapters.terminal.rendering import render
from tests.support.fakes.platform import Post

BUTTON = re.compile(r"\[(#\d) (.*?)\]")


class FakeTerminal(io.StringIO):
    def __init__(self):
        super().__init__()
        self.posts = []
        self._typed = asyncio.Queue()

    def person(self, number):
        return f"terminal:person{number}"

    dm = person

    async def lines(self):
        while True:
            yield await self._typed.get()

    async def say(self, text):
        self._typed.put_nowait(text + "\n")

    async def press(self, post, label):
        await self.say(post.button_data[label])

    def write(self, text):
        if text.strip():
            self.posts.append(Post(self.dm(1), ref="key"))  # a terminal's ref is the key that the rig sends with
            self._show(text)
        if text.startswith("📎 "):
            saved = Path(text[2:].strip())
            self.posts[-1].files[saved.name] = saved.read_bytes()
        return super().write(text)

    def show_edit(self, card):
        self._show(render(card).plain)

    def _show(self, text):
        buttons = {label: number for number, label in BUTTON.findall(text)}
        self.posts[-1].show(BUTTON.sub("", text).strip(), buttons, re.findall("\x1b", text), {})
