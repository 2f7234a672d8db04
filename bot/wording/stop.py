"""Each stage of a stop: who asked, what was cancelled and what cannot be, and the report."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from handrail.adapters.messages import Attachment, Card
from handrail.bot.wording import agents, scripts
from handrail.bot.wording import status as run_status
from handrail.bot.wording.actions import LANDED, effect_lines, observation_lines
from handrail.bot.wording.catalogue import Words, clip
from handrail.bot.wording.causes import going_names
from handrail.bot.wording.layout import attached, note, paragraphs
from handrail.bot.wording.names import call_names, for_run
from handrail.bot.wording.next_steps import advice, with_details
from handrail.bot.wording.output import last_output
from handrail.runtime.ids import run_name
from handrail.runtime.status import Status
from handrail.runtime.values.files import files_in
from handrail.storage.records.actions import ActionOutcome, Effect
from handrail.storage.records.events import Event
from handrail.storage.records.runs import Going, Reporter, State

SHOWN_EFFECTS = 10
MOST_IN_A_FILE = 20_000


def asked(words: Words, event: Event, reporter: Reporter | None) -> Card:
    key = "stop.asked" if not reporter else "script.signalling" if reporter.wrapped else "script.asking_to_stop"
    return note(words(key, run=run_name(event.run_id), who=words.person(event.actor)))


def forced(words: Words, event: Event) -> Card:
    return note(words("force.begun", run=run_name(event.run_id), who=words.person(event.actor)))


def cost_of_forcing(words: Words, run: str, others: int) -> list[str]:
    return [words("force.cost", run=run), words("force.others", count=others) if others else words("force.no_others")]


def under_way(words: Words, event: Event) -> Card:
    detail, going = event.detail, [Going(**item) for item in event.detail["going"]]
    cancelled = call_names(words, detail["cancelled"][:5], detail["cancelled_count"])
    return note(
        words("stop.under_way", run=run_name(event.run_id)),
        words("stop.cancelled", names=cancelled) if cancelled else "",
        words("stop.cannot", names=going_names(words, going, detail["going_count"])) if going else "",
    )


def report(words: Words, event: Event, status: Status, effects: Sequence[Effect], *, has_files: bool = True) -> Card:
    """Reports a finished stop, given all the run's actions. It says stopped, though the run may have resumed since."""
    status = status.model_copy(update={"state": State.STOPPED, "waiting_for": [], "stopping": None})
    words = for_run(words, status)
    has_begun = (
        status.position.planned
        or status.position.steps_done
        or status.budget.steps_used
        or status.checkpoint.phase.at
        or status.position.agent
        or status.reporter
    )
    elsewhere = where_the_rest_are(words, status, effects, has_files=has_files)
    nothing_runs = what_runs(words, event, status, "stop.nothing_runs")
    stopped = words.sentences(words("stop.stopped", who=words.person(event.actor)), nothing_runs)
    opening = paragraphs([stopped, run_status.cause(words, status)], run_status.progress_lines(words, status))
    proof = run_status.proof_lines(words, status) if status.reporter else []
    not_begun = "" if has_begun or event.detail.get("unrecorded_starts") else words("stop.not_begun")
    rest = paragraphs(
        [*residue(words, status, effects, elsewhere), *proof],
        [*unfinished(words, event, status), *agents.standing(words, status), not_begun],
        observation_lines(words, status),
        advice(words, status),
    )
    body = opening + last_output(words, status) + rest
    files = lists(words, event, status, effects) if has_files else ()
    return Card(run_status.title(status), body, with_details(words, status), files)


def what_runs(words: Words, event: Event, status: Status, if_nothing: str) -> str:
    if status.reporter:
        return scripts.how_it_stands(words, status)
    lost, forced_by = event.detail.get("lost"), event.detail.get("forced_by")
    how = words("force.done", who=words.person(forced_by)) if forced_by else ""
    return words.sentences(how, words("stop.may_run", names=call_names(words, lost)) if lost else words(if_nothing))


def residue(words: Words, status: Status, effects: Sequence[Effect], rest: str) -> list[str]:
    """Lists what has happened outside and stays so, what may have happened, and what was sent in vain."""
    shown = first_of_each_outcome(effects)
    lines = effect_lines(words, status, shown, at_a_stop=True, rest=rest)
    may_have_landed = (each.attempts and each.outcome is not ActionOutcome.NOT_APPLIED for each in effects)
    was_undone = status.actions_on_record > len(effects)
    if any(each.outcome in LANDED for each in effects) or any(may_have_landed) or was_undone or status.undo:
        return lines
    return [words("script.effects_unknown" if status.reporter else "stop.no_effects"), *lines]


def first_of_each_outcome(effects: Sequence[Effect]) -> list[Effect]:
    """Picks the actions to show: the latest few that are done, and the first few of each other outcome."""
    counts: Counter[ActionOutcome] = Counter()
    shown = [effect for effect in effects if effect.outcome in LANDED][-SHOWN_EFFECTS:]
    for effect in effects:
        counts[effect.outcome] += 1
        if effect.outcome not in LANDED and counts[effect.outcome] <= SHOWN_EFFECTS:
            shown.append(effect)
    return shown


def where_the_rest_are(words: Words, status: Status, effects: Sequence[Effect], *, has_files: bool) -> str:
    if has_files and _fill_a_file(effects):
        return words("effect.in_file", file=f"{status.id}-actions.txt")
    return words("effect.in_history", run=status.id)


def _fill_a_file(effects: Sequence[Effect]) -> bool:
    return len(effects) > SHOWN_EFFECTS


def unfinished(words: Words, event: Event, status: Status) -> list[str]:
    cut_short, remaining = event.detail["begun"], status.remaining
    waiting = [item.name for item in status.checkpoint.open_items if item.kind == "waiting"]
    begun = {*waiting, *cut_short, *(batch.name for batch in status.batches if batch.untouched < batch.total)}
    never, unnamed = [name for name in remaining.names if name not in begun], remaining.count - len(remaining.names)
    is_unsure = event.detail.get("unrecorded_starts")
    not_begun = "script.never_reported" if status.reporter else "stop.no_start" if is_unsure else "stop.never_started"
    in_doubt = {effect.name for effect in status.unsettled}
    waiting = [name for name in waiting if name not in in_doubt]
    was_cut = "script.cut_short" if status.reporter else "stop.cut_short"
    return [
        words(was_cut, names=call_names(words, cut_short[:5], len(cut_short))) if cut_short else "",
        words("stop.was_waiting", names=call_names(words, waiting[:5], len(waiting))) if waiting else "",
        words(not_begun, names=call_names(words, never, len(never) + unnamed)) if never else "",
        words("stop.unrecorded_starts") if is_unsure and (never or not cut_short) else "",
    ]


def lists(words: Words, event: Event, status: Status, effects: Sequence[Effect]) -> tuple[Attachment, ...]:
    """Attaches what is too long for the message: every item of a batch, and every action with its receipt."""
    files = attached(files_in(event.detail["items"]))
    if not _fill_a_file(effects):
        return files
    impersonal = replace(words, reader="", detailed=True)
    lines = effect_lines(impersonal, status, effects, 500, at_a_stop=True)
    unknown = (each for each in effects if each.outcome is ActionOutcome.UNKNOWN)
    lines += [words("effect.key", name=each.name, key=each.key) for each in unknown]
    text = "\n".join([f"{status.id} · {clip(status.goal, 200)}", *lines, ""])
    return (*files, Attachment(f"{status.id}-actions.txt", text.encode()))
