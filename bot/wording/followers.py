"""Following a run: the button, the promise, and the outcome."""

from collections.abc import Sequence
from dataclasses import replace

from handrail.adapters.messages import Button, Card
from handrail.bot.wording import notices
from handrail.bot.wording import status as run_status
from handrail.bot.wording.catalogue import Words
from handrail.bot.wording.layout import paragraphs
from handrail.bot.wording.mentions import closing, mentioned_in
from handrail.bot.wording.next_steps import RESUMABLE
from handrail.runtime.status import Status, Summary
from handrail.storage.records.runs import State


def follow_button(words: Words, run: Summary) -> tuple[Button, ...]:
    """Returns the button if the run has yet to end, and otherwise nothing."""
    return (words.command_button("follow", run.id),) if run.state.live else ()


def following(words: Words, run: Status) -> Card:
    """Words the reply to `follow`. A run that has ended or halted has its outcome to show now."""
    if run.state is State.COMPLETED:
        return notices.completed(words, run, [])
    if run.state is State.CLOSED:
        return run_status.answer(words, run)
    unfollow = words.command_button("unfollow", run.id)
    if run.state not in (*RESUMABLE, State.HELD):
        return Card(run_status.title(run), paragraphs(words("follow.promise")), (unfollow,))
    card = run_status.answer(words, run)
    return replace(card, body=card.body + paragraphs(words("follow.if_it_goes_on")), buttons=(*card.buttons, unfollow))


def notifying(words: Words, card: Card, people: Sequence[str]) -> Card:
    """Adds the line that notifies the followers in a shared chat."""
    return closing(words, [person for person in people if person not in mentioned_in(card)], "follow.told", card)
