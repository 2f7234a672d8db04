"""The input line of an interactive chat, with the latest edited card on a bar beneath it."""

from collections.abc import AsyncIterator

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import WordCompleter

from handrail.adapters.messages import Card
from handrail.adapters.terminal.rendering import one_line


class Prompt:
    def __init__(self, completions: list[str], quit_words: list[str]) -> None:
        self._quit_words = quit_words
        self._session: PromptSession[str] = PromptSession(
            "> ",
            completer=WordCompleter(completions, sentence=True),
            complete_while_typing=False,
            reserve_space_for_menu=0,
        )

    def show(self, card: Card) -> None:
        self._session.bottom_toolbar = one_line(card)
        self._session.app.invalidate()

    def set_speaker(self, name: str) -> None:
        self._session.message = f"{name}> "

    async def lines(self) -> AsyncIterator[str]:
        while True:
            try:
                line = await self._session.prompt_async(handle_sigint=False)
            except (EOFError, KeyboardInterrupt):
                return
            if line.strip().lstrip("/").casefold() in self._quit_words:
                return
            yield line
