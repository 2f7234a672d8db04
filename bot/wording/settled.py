"""What a card says once its buttons have lost their use."""

from dataclasses import replace

from handrail.adapters.messages import Button, Card, Text
from handrail.bot.wording.access import change_line
from handrail.bot.wording.catalogue import Words
from handrail.bot.wording.events import event_line
from handrail.runtime.ids import run_name
from handrail.storage.records.events import Event
from handrail.storage.tables.access import Change


def card(posted: Card, line: str, buttons: tuple[Button, ...]) -> Card:
    """Keeps what the card said, which may be the chat's only record of it, but no longer calls on anyone."""
    said = (paragraph for paragraph in posted.body if not paragraph.mentions)
    return replace(posted, body=(*said, Text(line)), buttons=buttons)


def by_event(words: Words, event: Event) -> str:
    return words("settled.by_event", run=run_name(event.run_id), event=event_line(words, event, 40, with_cause=False))


def by_grant(words: Words, change: Change) -> str:
    return words("settled.by_grant", change=change_line(words, change))


def let_in_meanwhile(words: Words, account: str) -> str:
    return words("settled.let_in", person=words.account(account))
