"""Finds the web addresses in a text.

Chinese may touch an address on either side. The usual libraries then miss it, or take the next clause for its path.
"""

import re
from collections.abc import Iterator

LONGEST = 3000
"""Slack takes no longer link."""

_WIDE = "\u1100-\u11ff\u2e80-\u9fff\uac00-\ud7af\uf900-\ufaff\uff00-\uffef\U00020000-\U0003ffff"
_WIDE_LETTER = rf"(?=\w)[{_WIDE}]"
# Python counts no combining mark as a letter, though accents and the vowels of Hindi and Thai are such marks.
_LETTER = rf"(?:[^\W{_WIDE}]|[\u0300-\u036f\u0900-\u0963\u0966-\u0e7f])"
_LABEL = rf"(?:(?:{_LETTER}|-)++|(?:{_WIDE_LETTER})++(?:{_LETTER}|-)*+)"
_START = re.compile(
    rf"(?<![A-Za-z0-9])(?i:https?)://(?:\[[0-9A-Fa-f:.]++\]|{_LABEL}(?:\.{_LABEL})*+)(?::[0-9]{{1,5}})?"
)
_IN_A_PATH = re.compile(
    rf"(?:(?![,;]https?://)(?:{_LETTER}|[-.~:/?#@!$&+,;=%^–])|\*(?=[A-Za-z0-9/&]))++|(?P<wide>(?:{_WIDE_LETTER})++)"
)
_GOES_ON = re.compile(r"[A-Za-z0-9]*+[-./?#=&_%][\w%]")
_CLAUSE_ENDS = re.compile(rf"[A-Za-z0-9]*+(?!\w)[{_WIDE}]")
_IN_A_SENTENCE = re.compile(_WIDE_LETTER)
_WAS_SHORTENED = re.compile(r"(?:[(\[{][^\s)\]}…]{0,200}+|[!#-~]{0,200}+)…")
_NAMES_A_USER = re.compile(r"https?://[^\s/?#\"<>，。]{0,300}@", re.IGNORECASE)
_WEB_ADDRESS = re.compile(r"https?://[^\s/?#]+\S*", re.IGNORECASE)
_BRACKETS = {"(": ")", "[": "]", "{": "}"}
_DEEPEST = 6
"""What follows a bracket that is never closed is read again, so this bounds the time."""


def addresses_in(text: str) -> Iterator[tuple[int, int]]:
    """Yield the ends of each address that may be a link."""
    position = 0
    while found := _START.search(text, position):
        position = _end_of(found)
        if _is_whole(text, found.start(), position):
            yield found.start(), position


def address_at(text: str, start: int) -> str:
    """Return the address that starts there, if there is one and it may be a link."""
    end = _end_of(found) if (found := _START.match(text, start)) else start
    return text[start:end] if _is_whole(text, start, end) else ""


def may_be_linked(address: str) -> bool:
    """With a user's name before its host, as in https://bank.example@evil.example, it would hide where it goes."""
    return len(address) <= LONGEST and bool(_WEB_ADDRESS.fullmatch(address)) and not _NAMES_A_USER.match(address)


def _is_whole(text: str, start: int, end: int) -> bool:
    """What is left of an address that was shortened would lead somewhere else."""
    return may_be_linked(text[start:end]) and not (_WAS_SHORTENED.match(text, end) or _NAMES_A_USER.match(text, start))


def _end_of(host: re.Match[str]) -> int:
    text, end = host.string, host.end()
    before = text[host.start() - 1 : host.start()]
    if text[end : end + 1] not in ("/", "?", "#"):
        return end
    opened: list[int] = []
    while end < len(text) and len(opened) <= _DEEPEST:
        character = text[end]
        if piece := _IN_A_PATH.match(text, end):
            if piece["wide"] and not opened and _resumes_the_sentence(before, piece):
                break
            end = piece.end()
            continue
        if character in _BRACKETS:
            opened.append(end)
        elif opened and character == _BRACKETS[text[opened[-1]]]:
            opened.pop()
        elif not _is_no_delimiter(character, before, in_the_query=text.find("?", host.end(), end) >= 0):
            break
        end += 1
    path = text[host.end() : opened[0] if opened else end]
    return host.end() + len(path.rstrip(".,:;!?~'|" + "_" * (before == "_")))


def _resumes_the_sentence(before: str, words: re.Match[str]) -> bool:
    """Whether Chinese that follows a letter or a digit is the sentence again, as in 见https://a.example/7了解."""
    text = words.string
    if text[words.start() - 1] in "/=#-_+:" or _GOES_ON.match(text, words.end()):
        return False
    return bool(_IN_A_SENTENCE.match(before) or _CLAUSE_ENDS.match(text, words.end()))


def _is_no_delimiter(character: str, before: str, *, in_the_query: bool) -> bool:
    """An apostrophe may close a quotation, and a bar may end a table's cell or begin a label in Slack's markup."""
    if character == "'":
        return before != "'"
    return character == "|" and in_the_query and before not in ("|", "<")
