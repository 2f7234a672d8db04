"""The operators' queue, and the summary of a shift that is handed over."""

from collections.abc import Sequence
from dataclasses import replace

from handrail.adapters.messages import Button, Card
from handrail.bot.wording import mentions
from handrail.bot.wording.actions import doubt_line
from handrail.bot.wording.catalogue import Words, clip
from handrail.bot.wording.digests import LONGEST_INLINE, text_file
from handrail.bot.wording.layout import paragraphs
from handrail.bot.wording.lists import RUN_BUTTONS
from handrail.bot.wording.verdicts import yes_or_no
from handrail.runtime.ids import run_name
from handrail.runtime.status import summarise
from handrail.runtime.task import CASE_TASK
from handrail.runtime.values.files import files_in
from handrail.storage.records.events import EventKind
from handrail.storage.records.runs import RunRecord, State
from handrail.storage.tables import events
from handrail.storage.tables.takeovers import Queue
from handrail.storage.transaction import Tx

QUOTED = 200
SHOWN_OF_A_LONG_SHIFT = 3


def listing(words: Words, queue: Queue, *, is_yes_or_no: bool = False) -> Card:
    counts = {"unclaimed": queue.unclaimed, "unanswered": queue.unanswered}
    tally = [words(f"queue.count_{name}", count=count) for name, count in counts.items() if count]
    head = words("queue.head", count=queue.total, tally=words.names(tally))
    head = yes_or_no(words, True, head, "_any") if is_yes_or_no else head
    entries = [[_title(run), _who_waits(words, run)] for run in queue.runs]
    more = words("runs.more_waiting", count=queue.total - len(queue.runs)) * (queue.total > len(queue.runs))
    buttons = tuple(_button(words, run) for run in queue.runs[:RUN_BUTTONS])
    answered = words("queue.answered", count=queue.answered) if queue.answered else ""
    return Card(words("queue.title"), paragraphs(head, *entries, words.sentences(more, answered)), buttons)


def shift(tx: Tx, words: Words, mentioned: Sequence[str], runs: Sequence[RunRecord], was: str, by: str) -> Card:
    """Words the one message that the new owner gets. Whoever has waited longest for a reply comes first."""
    ordered = sorted(runs, key=lambda run: (run.hold and run.hold.unanswered_since) or words.now + run.id)
    entries = [list(filter(None, _handed_over(tx, words, run, was))) for run in ordered]
    owner = ordered[0].hold.owner if ordered[0].hold else ""
    values = {"count": len(runs), "was": words.person(was), "by": words.person(by), "owner": words.person(owner)}
    unanswered = sum(bool(run.open_takeover and run.open_takeover.unanswered_since) for run in runs)
    head = words.sentences(
        words("shift.summary" if was == by else "shift.summary_by", **values),
        words("shift.unanswered", count=unanswered) if unanswered else "",
    )
    card = Card(words("shift.title"), paragraphs(head, *entries), (words.command_button("waiting"),))
    if sum(len(text.text) for text in card.body) > LONGEST_INLINE:
        file = text_file("handover.txt", [head, *("\n".join(entry) for entry in entries)])
        rest = words("shift.in_file", file=file.name)
        card = replace(card, body=paragraphs(head, *entries[:SHOWN_OF_A_LONG_SHIFT], rest), files=(file,))
    return mentions.opening(words, mentioned, "shift.mention", card)


def last_message(tx: Tx, words: Words, run: RunRecord, *, or_opening: bool = True) -> str:
    """Quotes the last message to or from the requester or, with `or_opening`, the words that opened a case."""
    kinds = [EventKind.PASSED_ON, EventKind.TAKEOVER_ASKED]
    [event] = events.latest_of_kinds(tx, run.id, kinds, 1)
    if event.kind is EventKind.PASSED_ON:
        text = " ".join([event.detail["text"], *(f"📎 {file.name}" for file in files_in(event.detail.get("files")))])
    elif not (or_opening and run.task == CASE_TASK and (text := event.detail["reason"])):
        return ""
    return words("shift.last_message", who=words.person(event.actor), ago=words.ago(event.at), text=clip(text, QUOTED))


def _handed_over(tx: Tx, words: Words, run: RunRecord, was: str) -> list[str]:
    notes = [
        words("shift.note", who=words.person(event.actor), text=clip(event.detail["text"], QUOTED))
        for event in events.latest_of_kinds(tx, run.id, [EventKind.NOTED], 1)
    ]
    is_held = run.state is State.HELD
    stands = _who_waits(words, run) if is_held else words("shift.to_release", was=words.person(was))
    return [_title(run), stands, last_message(tx, words, run), doubt_line(words, summarise(tx, run)), *notes]


def _title(run: RunRecord) -> str:
    return f"{run_name(run.id)} · {clip(run.goal, 60)}"


def _who_waits(words: Words, run: RunRecord) -> str:
    takeover = run.hold
    assert takeover, "only a run that was taken over waits for operators"
    if not takeover.owner:
        wait = words("queue.unclaimed", duration=words.since(run.state_since))
    elif takeover.unanswered_since is None:
        wait = words("queue.held", duration=words.since(run.state_since))
    else:
        wait = words(
            "queue.unanswered", who=words.person(takeover.owner), duration=words.since(takeover.unanswered_since)
        )
    escalated = words("queue.escalated", role=takeover.escalated_to) if takeover.escalated_to else ""
    return " · ".join(filter(None, [words.person(run.requester), wait, escalated]))


def _button(words: Words, run: RunRecord) -> Button:
    verb, name = "status" if run.hold and run.hold.owner else "claim", run_name(run.id)
    return words.button(f"{words(f'button.{verb}')} {name}", verb, name)
