"""What follows `grant`, `link` and the like. They are everyday words too, so only a close fit is a command."""

import re
import unicodedata
from collections.abc import Collection

_CODE = re.compile(r"[A-Z0-9]{4}-[A-Z0-9]{4}")
_ID = re.compile(r"(slack|telegram)[:.]([a-z0-9]+)", re.IGNORECASE)
_LIKE_A_PERSON = re.compile(r"@|(slack|telegram)\.|[a-z]+:[^\s/]|[0-9]{4,}$|[uw]0[a-z0-9]+$", re.IGNORECASE)
_FILLER = {"to", "from", "as", "the", "role", "and", "with", "here", "给", "給", "为", "為", "和"}
_MYSELF = {"me", "myself", "我", "自己"}


def fits(verb: str, text: str, roles: Collection[str], *, mentions: bool) -> bool:
    words = words_of(text)
    names_someone = any(word in _MYSELF or _LIKE_A_PERSON.match(word) for word in words)
    if not words:
        return True
    if verb == "pair":
        return len(words) <= 2 and 6 <= len("".join(words)) <= 11 and "with" not in text.split()
    if verb == "channel":
        return len(words) == 1 or (len(words) == 2 and (words[1] in ("off", "关闭", "關閉") or ":" in words[1]))
    names_a_role = verb in ("grant", "revoke") and len(words) <= 3 and words[-1] in roles
    is_about_someone = len(words) <= 6 and (names_someone or mentions or names_a_role)
    return verb != "roles" and (is_about_someone or (verb == "link" and is_a_code(text.upper())))


def words_of(text: str) -> list[str]:
    words = re.split(r"[\s,]+", unicodedata.normalize("NFKC", text).strip(" .。!`"))
    return [word for word in words if word and word.casefold() not in _FILLER]


def is_a_code(text: str) -> bool:
    """As one is printed: in capitals, and with its hyphen."""
    return bool(_CODE.fullmatch(text.strip()))


def people_and_rest(text: str, sender: str, mentions: tuple[str, ...]) -> tuple[list[str], list[str]]:
    """Those named by id, by a mention or as `me`, and the other words."""
    people, rest = [], []
    for word in words_of(text):
        if match := _ID.fullmatch(word):
            people.append(f"{match[1].lower()}:{match[2].upper()}")
        elif word.casefold() in _MYSELF:
            people.append(sender)
        elif not word.startswith("@"):
            rest.append(word)
    # A Telegram @name comes with no id, and whoever was replied to may be someone else.
    has_unknown_name = sender.startswith("telegram:") and "@" in unicodedata.normalize("NFKC", text)
    is_only_a_reply = sender.startswith("telegram:") and people
    return list(dict.fromkeys([*people, *(() if has_unknown_name or is_only_a_reply else mentions)])), rest
