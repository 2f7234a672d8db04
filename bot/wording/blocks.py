"""What an operator reads after blocking or unblocking a guest."""

from collections.abc import Sequence

from handrail.adapters.messages import Card
from handrail.bot.wording.catalogue import Words
from handrail.bot.wording.layout import paragraphs
from handrail.runtime.ids import run_name
from handrail.storage.records.runs import RunRecord, State

BUTTONS = 5


def blocked(words: Words, guest: str, runs: Sequence[RunRecord]) -> Card:
    """`runs` are those that were unfinished, as the block has left them."""
    fates = [words(f"block.{_fate_of(run)}", run=run_name(run.id), owner=_owner_of(words, run)) for run in runs]
    opening = words("block.done", person=words.account(guest))
    return _card(words, runs, opening, fates or words("block.no_runs"), words("block.how_to_undo", person=guest))


def unblocked(words: Words, guest: str, runs: Sequence[RunRecord]) -> Card:
    names = words.names([run_name(run.id) for run in runs])
    still_open = words("block.still_open", runs=names) if runs else ""
    return _card(words, runs, words("block.undone", person=words.account(guest)), still_open)


def _card(words: Words, runs: Sequence[RunRecord], *parts: str | list[str]) -> Card:
    unfinished = [run_name(run.id) for run in runs if not run.state.final][:BUTTONS]
    return Card(body=paragraphs(*parts), buttons=tuple(words.button(run, "status", run) for run in unfinished))


def _fate_of(run: RunRecord) -> str:
    if run.state.final:
        return "closed"
    return "stopping" if run.state is not State.HELD else "owned" if run.hold and run.hold.owner else "queued"


def _owner_of(words: Words, run: RunRecord) -> str:
    return words.person(run.hold.owner) if run.hold and run.hold.owner else ""
