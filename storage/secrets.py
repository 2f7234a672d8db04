"""Keeps secrets out of the records and the log. Every write passes `for_table` on its way to the database."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import pairwise
from urllib.parse import quote

from handrail.text import scrub

BLANK = "[secret]"
SHORTEST_SECRET = 6

_READ_BY_PEOPLE_ALONE = ("events", "outbox", "conversations")
"""No value goes back to a task from these tables, so it does no harm to break a URL in them."""

_NAMES_A_SECRET = re.compile(r"key|token|secret|pass|credential|cookie|auth(?!or(?!iz))|(?:^|_)pat$", re.IGNORECASE)
_SCHEME = re.compile(r"^(?:bearer|basic|token) +", re.IGNORECASE)
_JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"')


def _in_addresses(parameters: str) -> re.Pattern[str]:
    """Matches a credential in a URL, with what precedes it as group 1. It never takes a quote, so JSON stays valid."""
    before = (
        r"://[^/:@\s\"\\]{0,200}:(?=[^/?#\s\"\\]{1,500}@)",
        r"/bot[0-9]+(?::|%3A)(?=[\w-]{20})",
        r"hooks\.slack\.com/services/\w+/\w+/",
        rf"[?&](?:amp;)?[\w.-]{{0,40}}?(?:{parameters})=",
    )
    password, value = r"(?<=:)[^/?#\s\"\\]+(?=@)", r"(?<!=)[\w-]+|[^&#\s\"'\\<>)]+"
    return re.compile(f"({'|'.join(before)})(?:{password}|{value})", re.IGNORECASE)


_OF_AN_ACCOUNT = _in_addresses("api_?-?key|access_?token|auth_?token|private_token|secret|password|passwd")
_OF_ANY_KIND = _in_addresses("key|token|secret|password|passwd|pwd|signature|sig|credential|auth")
"""This also matches the signatures of links meant for sharing, so it is used on errors but not on a task's output."""

_registered: Counter[str] = Counter()
_unmistakable: list[str] = []
"""Every form of the registered secrets that cannot be an ordinary word or number, and so is safe to blank anywhere."""


@contextmanager
def known(secrets: Iterable[str]) -> Iterator[None]:
    """Registers secrets, which the whole process blanks until the block ends."""
    added = Counter(secret for secret in map(str.strip, secrets) if len(secret) >= SHORTEST_SECRET)
    _register(_registered + added)
    try:
        yield
    finally:
        _register(_registered - added)


def blank(text: str, secrets: Iterable[str] = (), mark: str = BLANK) -> str:
    """Blanks the given secrets, the registered ones and any credential in a URL. Use it for errors and the log."""
    text = _without(text, _forms_of([*secrets, *_registered]), mark)
    return _OF_ANY_KIND.sub(rf"\1{mark}", text) if "=" in text or "/" in text else text


def for_people(text: str) -> str:
    """Blanks secrets and account credentials in text that a task shows on purpose. A signed link still works."""
    return _OF_AN_ACCOUNT.sub(rf"\1{BLANK}", for_tasks(text)) if "=" in text or "/" in text else for_tasks(text)


def for_tasks(text: str, secrets: Iterable[str] = ()) -> str:
    """Blanks secrets in a value that a task gets back. Other credentials stay, because its URLs must still work."""
    return _without(text, _forms_of(secrets) + _unmistakable if secrets else _unmistakable, BLANK)


def blank_json(text: str, secrets: Iterable[str]) -> str:
    """Applies `for_tasks` to JSON. Only strings are searched, since a short secret could be part of a number."""
    if not (secrets := list(secrets)):
        return for_tasks(text)
    return _JSON_STRING.sub(lambda it: json.dumps(for_tasks(json.loads(it[0]), secrets), ensure_ascii=False), text)


def for_table(sql: str, parameters: list[object]) -> list[object]:
    """Returns a statement's parameters with secrets blanked, as suits the table that it writes to."""
    table = _table_written_by(sql)
    if not table or not ((is_for_people := table in _READ_BY_PEOPLE_ALONE) or _unmistakable):
        return parameters
    clean = for_people if is_for_people else for_tasks
    whole = "\n".join(filter(str.__instancecheck__, parameters))  # type: ignore[arg-type]
    if clean(whole) == whole:
        return parameters
    return [clean(value) if type(value) is str else value for value in parameters]


def secrets_among(values: Mapping[str, str]) -> list[str]:
    """Picks the secrets out of environment variables or headers. Blanking every value would garble ordinary text."""
    named = [value for name, value in values.items() if _NAMES_A_SECRET.search(name)]
    in_urls = [found[0][len(found[1]) :] for value in values.values() for found in _OF_ANY_KIND.finditer(value)]
    return [secret for value in named + in_urls if len(secret := _SCHEME.sub("", value)) >= SHORTEST_SECRET]


def secrets_of_command(environment: Mapping[str, str], argv: Sequence[str] = (), also: Iterable[str] = ()) -> list[str]:
    """Returns what a command could print and people must not see: the secrets in its variables and words, and ours."""
    options = [(name, value) for name, value in pairwise(argv) if name.startswith("--") and "=" not in name]
    named = [*environment.items(), *options, *(word.split("=", 1) for word in argv if "=" in word)]
    named += [("", word) for word in argv]
    # A key of several lines is printed a line at a time.
    lines = [(name, line) for name, value in named if "\n" in value for line in value.splitlines()]
    named += [(name, line) for name, line in lines if " " not in line.strip()]
    found = {secret for name, value in named for secret in secrets_among({name: value})}
    return sorted({*also, *_registered, *found}, key=len, reverse=True)


def _register(secrets: Counter[str]) -> None:
    global _registered, _unmistakable
    _registered, _unmistakable = secrets, _forms_of(filter(_is_unmistakable, secrets))


def _is_unmistakable(secret: str) -> bool:
    return len(secret) >= (16 if secret.isalpha() or secret.isdigit() else 8)


def _forms_of(secrets: Iterable[str]) -> list[str]:
    """Returns each secret stripped, and also as a repr, JSON or a URL would escape it, longest first."""
    forms = set()
    for secret in filter(None, map(str.strip, secrets)):
        forms |= {
            secret,
            scrub(secret),
            repr(secret)[1:-1],
            json.dumps(secret)[1:-1],
            quote(secret, "", errors="replace"),
        }
    return sorted(forms, key=len, reverse=True)


def _without(text: str, forms: list[str], mark: str) -> str:
    for form in forms:
        text = text.replace(form, mark)
    return text


@lru_cache(maxsize=1024)
def _table_written_by(sql: str) -> str:
    return found[1] if (found := re.match(r"(?:INSERT INTO|UPDATE) (\w+)", sql)) else ""
