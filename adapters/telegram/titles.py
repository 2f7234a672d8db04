"""Groups' titles, as they came with the latest updates. Telegram tells a bot that was removed nothing of a group."""

from telegram import Chat

from handrail.text import scrub

MOST_KEPT = 1000


class Titles:
    def __init__(self) -> None:
        self._titles: dict[str, str] = {}

    def note(self, chat: Chat | None) -> None:
        if not (chat and isinstance(chat.title, str)):
            return
        self._titles.pop(str(chat.id), None)
        self._titles[str(chat.id)] = scrub(chat.title)
        if len(self._titles) > MOST_KEPT:
            del self._titles[next(iter(self._titles))]

    def of(self, group: str) -> str:
        return self._titles.get(group, "")
