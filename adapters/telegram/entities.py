"""Reads a message's text together with its entities, which hold what the text alone does not say."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate

from telegram import MessageEntity, User

from handrail.adapters.messages import as_own_words, as_quotation
from handrail.text import scrub

_QUOTATIONS = (MessageEntity.BLOCKQUOTE, MessageEntity.EXPANDABLE_BLOCKQUOTE)
_CODE = (MessageEntity.CODE, MessageEntity.PRE)
_OUTERMOST = (MessageEntity.TEXT_LINK, MessageEntity.STRIKETHROUGH, *_QUOTATIONS)
_DASH_OF_A_FLAG = re.compile(r"(?<![^\s=\"'“‘])—(?=[a-z])")
_AFTER_A_NAME = re.compile(r"[:,：，]* *")
_INSIDE_A_NAME = re.compile(r"/.|.\.[a-z]|\w\w", re.ASCII | re.DOTALL)
"""It is matched against the character before a stretch and the two after it."""


class TypedText:
    """A text as it was typed, without the bot's name, and whom it names.

    With no `me` it is someone else's text, which addresses nobody and from which nothing is taken out.
    """

    def __init__(self, text: str, entities: Sequence[MessageEntity], me: User | None = None) -> None:
        self.for_me = self.mention_others = self.commands_another_bot = False
        self._me = me
        self._sent = text = scrub(text)
        self._cells = list(text)
        """What each character of the text has become, so that the offsets hold throughout."""
        self._struck: list[str] = []
        units = list(accumulate((1 + (character > "\uffff") for character in text), initial=0))  # They count UTF-16.
        spans = [
            (each, bisect_left(units, each.offset), bisect_left(units, each.offset + each.length)) for each in entities
        ]
        spans = [(entity, start, min(end, len(text))) for entity, start, end in spans if start < min(end, len(text))]
        quoted = [range(start, end) for entity, start, end in spans if entity.type in _QUOTATIONS]
        literal = quoted + [range(start, end) for entity, start, end in spans if entity.type in _CODE]
        for dash in _DASH_OF_A_FLAG.finditer(text) if me else ():  # Clients turn two hyphens into a dash.
            if not any(dash.start() in each for each in literal):
                self._cells[dash.start()] = "--"
        self.named = [entity.user for entity, start, _ in spans if me and not any(start in each for each in quoted)]
        # Entities nest, so the inner ones go first.
        for entity, start, end in sorted(spans, key=lambda span: (span[2] - span[1], _rank(span[0]))):
            written = "".join(self._cells[start:end])
            is_own = me is not None and not any(start in each for each in quoted)
            rewritten = (self._own if is_own else self._anyones)(entity, written, start, end)
            if rewritten != written:
                self._cells[start:end] = [rewritten] + [""] * (end - start - 1)
        # What is struck through has been taken back. As a quotation it can still be read, but cannot act.
        self.text = "\n".join(["".join(self._cells).strip(), *map(as_quotation, self._struck)]).strip()

    def _anyones(self, entity: MessageEntity, written: str, start: int, end: int) -> str:
        if entity.type == MessageEntity.TEXT_LINK and entity.url:
            return _with_address(written, scrub(entity.url))
        if entity.type == MessageEntity.STRIKETHROUGH:
            return f"~~{written}~~"
        if entity.type in _QUOTATIONS and self._me:
            before = "" if self._sent[start - 1 : start] == "\n" else "\n"
            return before + as_quotation(written) + ("" if self._sent[end : end + 1] == "\n" else "\n")
        return written

    def _own(self, entity: MessageEntity, written: str, start: int, end: int) -> str:
        before = self._sent[start - 1] if start else " "
        if entity.type == MessageEntity.BOT_COMMAND:
            return self._command(written, is_first=start == 0)
        if entity.type in (MessageEntity.MENTION, MessageEntity.TEXT_MENTION) and self._mentions_me(entity, written):
            self._drop(_AFTER_A_NAME, end)
            return ""
        if entity.type == MessageEntity.STRIKETHROUGH and written.strip():
            self._struck.append(f"~~{written.strip()}~~")
            if before == " ":
                self._drop(re.compile(" *"), end)
            return ""
        # Clients take the backticks around a value, and the underscores of a name such as __init__.py, for markup.
        if entity.type in _CODE and before == "=" and len(written.split()) > 1:
            return f"`{written}`"
        if entity.type == MessageEntity.TEXT_LINK and entity.url and before == "=":
            return scrub(entity.url)
        if entity.type == MessageEntity.PRE:
            return as_own_words(written)
        if entity.type == MessageEntity.ITALIC and _INSIDE_A_NAME.match(before + self._sent[end : end + 2] + " "):
            return f"__{written}__"
        return self._anyones(entity, written, start, end)

    def _drop(self, pattern: re.Pattern[str], start: int) -> None:
        for index in range(*match.span()) if (match := pattern.match(self._sent, start)) else ():
            self._cells[index] = self._cells[index].removeprefix(self._sent[index])

    def _command(self, written: str, *, is_first: bool) -> str:
        command, _, bot = written.partition("@")
        if bot and not self._is_my_name(bot):
            self.commands_another_bot |= is_first
            return written
        self.for_me |= is_first or bool(bot)
        return command

    def _mentions_me(self, entity: MessageEntity, written: str) -> bool:
        mine = entity.user == self._me if entity.user else self._is_my_name(written.removeprefix("@"))
        self.for_me |= mine
        self.mention_others |= not mine
        return mine

    def _is_my_name(self, name: str) -> bool:
        return self._me is not None and name.lower() == (self._me.username or "").lower()


def _rank(entity: MessageEntity) -> int:
    return _OUTERMOST.index(entity.type) if entity.type in _OUTERMOST else -1


def _with_address(label: str, address: str) -> str:
    """Words that only shorten their address give way to it. Any others stay, so that both can be seen."""
    words, bare = label.strip(), address.rstrip("/")
    if not words or words.rstrip("/") == bare:
        return label
    is_shortened = words.rstrip("/") == bare.partition("://")[2]
    return label.replace(words, address if is_shortened else f"{words} ({address})", 1)
