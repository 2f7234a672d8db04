"""Reminders that someone has asked for: the button, and what those who are awaited get."""

from collections.abc import Sequence

from handrail.adapters.messages import Button, Card
from handrail.bot.access.awaited import Awaited, awaited_by, other_than
from handrail.bot.wording import notices, reviews, takeovers
from handrail.bot.wording import status as run_status
from handrail.bot.wording.catalogue import Words
from handrail.bot.wording.mentions import opening
from handrail.runtime.status import Status, Summary
from handrail.storage.records.runs import RunRecord, State
from handrail.storage.tables import events
from handrail.storage.transaction import Tx


def remind_button(words: Words, run: Summary) -> tuple[Button, ...]:
    """Returns the button if the run is waiting for someone other than the reader, and otherwise nothing."""
    people = words.listed
    if people and any(other_than(people, each.accounts, words.reader) for each in awaited_by(run, people)):
        return (words.command_button("remind", run.id),)
    return ()


def what_is_needed(tx: Tx, words: Words, run: RunRecord, status: Status, awaited: Awaited) -> tuple[Card, int | None]:
    """Returns a card with the buttons that they need. If it is a copy of an event's card, that event's id follows."""
    wait = awaited.wait
    if wait and wait.review:
        *content, card = reviews.cards(tx, words, run, wait.review)
        # Nobody is offered Approve away from the content.
        return (reviews.reminder(tx, words, run, wait.review), None) if content else (card, wait.review.question_id)
    if wait and wait.question and (asked := events.find(tx, wait.question.question_id)):
        return notices.question(words, asked, wait.question, run), asked.id
    if status.state is State.HELD and run.hold and not run.hold.owner:
        return takeovers.claim_card(words, run, run.hold.id), None
    return run_status.answer(words, status), None


def addressed(words: Words, card: Card, status: Status, awaited: Awaited, people: Sequence[str], asker: str) -> Card:
    """Opens the card with who is reminded, by whom, and of what."""
    wait = awaited.wait
    need = wait.kind if wait else "blocked" if status.state is State.BLOCKED else "owned" if status.owner else "held"
    values = {"who": words.person(asker), "duration": words.since(wait.since if wait else status.since)}
    return opening(words, people, f"remind.needs_{need}", card, **values)
