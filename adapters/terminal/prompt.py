"""The input line of an interactive chat, with the latest edited card on a bar beneath it."""

from collections.abc import AsyncIterator

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import WordCompleter


class Prompt:
    def __init__(self, completions: list[str]) -> None:
        self._session: PromptSession[str] = PromptSession(
            "> ",
            completer=WordCompleter(completions, sentence=True),
            complete_while_typing=False,
            reserve_space_for_menu=0,
        )

    def show(self, line: str) -> None:
        self._session.bottom_toolbar = line
        self._session.app.invalidate()

    async def lines(self) -> AsyncIterator[str]:
        while True:
            try:
                yield await self._session.prompt_async(handle_sigint=False)
            except (EOFError, KeyboardInterrupt):
                return
