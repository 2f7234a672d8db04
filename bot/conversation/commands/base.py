"""What all controls share: who is asking, and whether they must be asked again before anything changes."""

from collections.abc import Awaitable, Callable
from typing import TypedDict

from handrail.adapters.messages import Button, Card
from handrail.bot.conversation.control_words import split_revision
from handrail.bot.conversation.parser import Verb
from handrail.bot.conversation.turn import Response, Turn
from handrail.bot.wording.actions import effects_of
from handrail.bot.wording.layout import paragraphs
from handrail.bot.wording.status import title
from handrail.runtime.errors import ControlRefused
from handrail.runtime.status import Status

Control = Callable[[Turn, Status, str], Awaitable[Card | Response | None]]
"""Given the words after the command, it acts and returns None, or returns what to say."""


class Asker(TypedDict):
    actor: str
    request_id: str


def asker(turn: Turn) -> Asker:
    return {"actor": turn.incoming.sender, "request_id": turn.incoming.id}


def is_at_hand(turn: Turn, run: Status) -> bool:
    """An operator's bare word in private is no sure reading of somebody else's run."""
    is_theirs = turn.incoming.sender in (run.requester, run.owner, run.releaser)
    return bool(turn.command.run or turn.thread.runs) or turn.incoming.place.chat == run.chat or is_theirs


def is_confirmation(turn: Turn, run: Status, text: str) -> bool:
    revision, _ = split_revision(text)
    if revision is not None and revision != run.revision:
        raise ControlRefused("stale", run.id)
    return revision is not None


def confirm(turn: Turn, run: Status, button: Button) -> Card:
    words, verb = turn.words, turn.command.verb
    question = [title(run), words(f"control.confirm_{verb}", run=run.id)]
    return Card(body=paragraphs(question, effects_of(words, run) if verb is Verb.CLOSE else []), buttons=(button,))
