"""The message catalogues, and the small phrases that all messages are made of."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

from handrail.adapters.messages import Button, Text
from handrail.bot import locales
from handrail.bot.access.people import People
from handrail.bot.wording.marks import carrying, joined, marks_in
from handrail.bot.wording.spacing import fill, fill_evenly
from handrail.runtime.roles import MEMBER, OPERATOR, REQUESTER, SCHEDULE
from handrail.runtime.values.typed import accept_as_boolean

_UNITS = (("days", 86_400), ("hours", 3600), ("minutes", 60), ("seconds", 1))
_BUTTON_STYLES: dict[str | int, Literal["positive", "danger"]] = {
    **dict.fromkeys(["approve", "start"], "positive"),
    **dict.fromkeys(["stop", "stopall", "force", "reject", "close"], "danger"),
}
TRANSLATED_ROLES = {MEMBER, OPERATOR, REQUESTER, "reviewer"}
TRANSLATED_NAMES: dict[str, str] = {}
"""The message for each name of a step or a field that has one. The demo adds its own names, and its role."""

# The runtime reads the answers to the questions that the bot words, but it may not import the locale folders.
for _language in locales.LANGUAGES:
    accept_as_boolean(locales.load(_language, "language")["yes"], True)
    accept_as_boolean(locales.load(_language, "language")["no"], False)


@cache
def catalogue(language: str) -> dict[str, str]:
    tables = (locales.load(language, name) for name in locales.message_files(language))
    return {key: text for table in tables for key, text in _flatten(table)}


def _flatten(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


@dataclass(frozen=True)
class Words:
    """Words messages for one reader, in one language, at one moment."""

    language: str
    now: float
    reader: str = ""
    """The person who may be called "you". It is empty where several people read the message."""
    listed: People | None = None
    public_url: str = ""
    zone: str = "UTC"
    """The time zone in which days begin, and in which times are labelled unless there is an `own_zone`."""
    detailed: bool = False
    """For the history and the console: keep digests, class names and exact names, and prefer a `_detailed` message."""
    has_buttons: bool = True
    """Where there are none, as on the command line, a message gives the words to type instead."""
    about_an_agent: bool = False
    """The run has an agent, so a call named `support/refund` is its tool `refund`."""
    agent_prefix: str | None = None
    """What that agent's calls begin with. The rest is the tool's name, which may have slashes of its own."""
    own_zone: str = ""
    """The reader's time zone, if it is known and nobody else reads the message."""

    @property
    def shown_zone(self) -> str:
        return self.own_zone or self.zone

    def __call__(self, key: str, /, **values: Any) -> str:
        texts = catalogue(self.language)
        singular = texts.get(f"{key}_one") if values.get("count") == 1 else None
        template = singular or (self.detailed and texts.get(f"{key}_detailed")) or texts[key]
        if "role" in values:
            values["role"] = self.role(values["role"])
        if not locales.load(self.language, "language").get("spaces_between_words", True):
            return fill_evenly(template, values)
        return fill(template, values) if any(map(marks_in, values.values())) else template.format(**values)

    def role(self, role: str) -> str:
        """Translate a role that comes with Handrail. Any other is the team's own word."""
        return self(f"role.{role}") if role in TRANSLATED_ROLES else role

    def name(self, name: str) -> str:
        return self(TRANSLATED_NAMES[name]) if name in TRANSLATED_NAMES else name

    def sentences(self, *sentences: str) -> str:
        return joined(self("sentence_break"), sentences)

    def duration(self, seconds: float) -> str:
        """Word a duration in at most two units. From ten of the first, the second is left out: "1 h 5 min", "12 h"."""
        left = max(round(seconds), 1)
        parts: list[str] = []
        for unit, size in _UNITS:
            count, left = divmod(left, size)
            if count:
                parts.append(self(f"time.{unit}", count=count))
            if len(parts) == 2 or (parts and not 0 < count < 10):
                break
        return " ".join(parts)

    def since(self, moment: float) -> str:
        return self.duration(self.now - moment)

    def ago(self, moment: float) -> str:
        return self("time.now") if self.now - moment < 1 else self("time.ago", duration=self.since(moment))

    def names(self, names: Sequence[str], total: int = 0) -> str:
        return self.listing([clip(name, 60) for name in names], total)

    def listing(self, names: Sequence[str], total: int) -> str:
        listed = joined(self("separator"), names)
        return self("and_more", names=listed, count=total - len(names)) if total > len(names) else listed

    def person(self, person: str, *, with_id: bool = False) -> str:
        """Name someone. The id is added where the name could be another's, and in the history and the console."""
        if person.startswith(SCHEDULE):
            return self("who.schedule")
        if person == self.reader:
            return self("who.you")
        if self.listed and self.listed.is_guest(person):
            name = self.listed.directory.name_of(person)
            return self("guest.in_brackets" if name else "guest.unnamed", name=name, id=person)
        if with_id or self.detailed or not (self.listed and self.listed.is_told_by_name(person)):
            return self.account(person)
        return self.listed.directory.name_of(person) or person

    def account(self, person: str) -> str:
        """Give the name with the id, even of the reader, for where it matters exactly which account is meant."""
        name = self.listed.directory.name_of(person) if self.listed else ""
        return self("in_brackets", name=name, detail=person) if name else person

    def people(self, people: Sequence[str], total: int = 0, *, with_id: bool = False) -> str:
        return self.listing([self.person(person, with_id=with_id) for person in people], total)

    def any_of(self, people: Sequence[str], total: int = 0) -> str:
        if len(people) < 2 or total > len(people):
            return self.people(people, total)
        return self("either", names=self.people(people[:-1]), last=self.person(people[-1]))

    def holders(self, role: str) -> list[str]:
        return self.listed.holders_of(role) if self.listed else []

    def reader_holds(self, role: str) -> bool:
        return bool(self.listed and self.listed.holds(self.reader, role))

    def reader_operates(self, escalated_to: str | None) -> bool:
        """Whether they may do what an operator may, to a run whose takeover has escalated to that role or to none."""
        return self.reader_holds(OPERATOR) or bool(escalated_to and self.reader_holds(escalated_to))

    def link_to(self, run: str) -> tuple[Text, ...]:
        return (Text(f"{self.public_url}/console/runs/{run}", is_link=True),) if self.public_url else ()

    def button(self, label: str, *command: str | int) -> Button:
        """Make a button. A press of it comes back as this command, and is answered in this language."""
        # Cancel may send the verb of what it cancels.
        style = None if label == self("button.cancel") else _BUTTON_STYLES.get(command[0])
        return Button(clip(label, 40), " ".join(map(str, (self.language, *command))), style or "plain")

    def command_button(self, command: str, *arguments: str) -> Button:
        return self.button(self(f"button.{command}"), command, *arguments)

    def details_button(self, run: str) -> Button:
        return self.button(self("button.details"), "status", run)


def role_called(name: str) -> str | None:
    """Return the role that messages show by this name, in any language."""
    shown = ((role, catalogue(language)[f"role.{role}"]) for role in TRANSLATED_ROLES for language in locales.LANGUAGES)
    return next((role for role, text in shown if text == name.casefold()), None)


def clip(text: str, limit: int) -> str:
    """Put the text on one line, and shorten it to at most `limit` characters."""
    line = " ".join(text[: limit * 2].split())
    return carrying(line if len(line) <= limit and len(text) <= limit * 2 else line[: limit - 1] + "…", text)
