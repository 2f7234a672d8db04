"""A case as its operators see it. It is a person's request, with no stopped task for a package to explain."""

from dataclasses import replace

from handrail.adapters.messages import Card, Text
from handrail.bot.wording import passed_on, takeovers, undo
from handrail.bot.wording.catalogue import Words, clip
from handrail.bot.wording.layout import paragraphs
from handrail.runtime.ids import run_name
from handrail.storage.records.events import Event
from handrail.storage.records.runs import RunRecord
from handrail.storage.tables import runs
from handrail.storage.transaction import Tx

LONGEST_SHOWN = 500
"""The post is edited, so it must fit in one message."""
EARLIER_RUNS = 3


def post(tx: Tx, words: Words, run: RunRecord, held: Event, *, only_from: str | None) -> Card:
    """With `only_from`, others than operators read it, so it names no earlier run that began outside that chat."""
    card, text = takeovers.claim_card(words, run, held.id), held.detail["hold"]["reason"]
    said = words("passed_on.quoted", text=clip(text, LONGEST_SHOWN) if is_long(held) else text)
    who = [words("case.from", who=passed_on.requester(words, run)), words("case.whole_in_thread") * is_long(held)]
    latest = (runs.recent(tx, live=live, limit=EARLIER_RUNS + 1, requester=run.requester) for live in (True, False))
    theirs = [each for found in latest for each in found if each.id < run.id]
    shown = [each for each in theirs if not only_from or (each.origin and each.origin.chat == only_from)]
    earlier = [_earlier_line(words, each) for each in sorted(shown, key=lambda each: -each.id)[:EARLIER_RUNS]]
    body = (Text(said), *paragraphs(who, [words("case.earlier"), *earlier] * bool(earlier)), *card.body)
    return replace(card, title=words("case.title", run=run_name(run.id)), body=body)


def is_long(held: Event) -> bool:
    return len(held.detail["hold"]["reason"]) > LONGEST_SHOWN


def whole(words: Words, held: Event) -> Card:
    return Card(words("case.title", run=run_name(held.run_id)), (Text(held.detail["hold"]["reason"]),))


def _earlier_line(words: Words, run: RunRecord) -> str:
    values = {
        "goal": clip(run.goal, 60),
        "state": undo.recorded_state(words, run.state, run.reason),
        "ago": words.ago(run.state_since),
    }
    return words("case.earlier_run", run=run_name(run.id), **values)
