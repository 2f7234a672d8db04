"""Words what a run has done to the outside world and last saw there. An action's line follows from its outcome."""

from collections.abc import Sequence
from typing import Any

from handrail.bot.wording import undo
from handrail.bot.wording.catalogue import Words, clip
from handrail.bot.wording.content import in_one_line
from handrail.bot.wording.layout import as_text
from handrail.bot.wording.names import call_name, call_names, for_run, with_versions
from handrail.runtime.status import Status, Summary
from handrail.storage.records.actions import ActionOutcome, Effect, SettledBy
from handrail.storage.records.evidence import EvidenceRecord
from handrail.storage.records.observations import Observation

SHOWN_UNSETTLED = 3
LANDED = (ActionOutcome.DONE, ActionOutcome.ATTESTED_DONE)

_ATTESTED = (ActionOutcome.ATTESTED_DONE, ActionOutcome.ATTESTED_NOT_DONE)
_HEADINGS_AT_A_STOP = {
    ActionOutcome.DONE: "stop.remains",
    ActionOutcome.FAILED: "stop.remains",
    ActionOutcome.IN_FLIGHT: "stop.unknown",
    ActionOutcome.UNKNOWN: "stop.unknown",
    ActionOutcome.NEVER_SENT: "stop.pending",
}


def effect_lines(
    words: Words, run: Status, effects: Sequence[Effect], limit: int = 80, *, at_a_stop: bool = False, rest: str = ""
) -> list[str]:
    """Lists what code recorded, then what people attested, then how many are left out. `rest` says where those are."""
    if run.undo and not words.detailed:
        return [*undo.action_lines(words, run.undo), doubt_line(words, run) * (not run.undo.in_doubt.count)]
    headings = ("stop.remains", "stop.unknown", "stop.not_done", "stop.pending") if at_a_stop else ("effect.title",)
    groups: dict[str, list[str]] = {heading: [] for heading in (*headings, "effect.attested_title")}
    rest = rest or words("effect.in_history", run=run.id)
    if earlier := run.actions_done - sum(effect.outcome in LANDED for effect in effects):
        groups[headings[0]].append(words("effect.earlier", count=earlier, rest=rest))
    for effect in effects:
        is_attested = effect.outcome in _ATTESTED or effect.settled_by is SettledBy.PERSON
        heading = _HEADINGS_AT_A_STOP.get(effect.outcome, "stop.not_done") if at_a_stop else "effect.title"
        line = effect_line(for_run(words, run), effect, limit, in_a_fork=bool(run.forked_from))
        groups["effect.attested_title" if is_attested else heading].append(line)
    lines = [line for heading, entries in groups.items() if entries for line in (words(heading), *entries)]
    if (in_doubt := run.in_doubt - sum(effect.outcome is ActionOutcome.UNKNOWN for effect in effects)) > 0:
        lines.append(words("effect.more_in_doubt", count=in_doubt, rest=rest))
    if run.undo:
        return lines + undo.reversed_lines(words, run.undo)
    if (others := run.actions_on_record - len(effects) - earlier - max(in_doubt, 0)) > 0:
        lines.append(words("effect.more", count=others, rest=rest))
    return lines


def effects_of(words: Words, status: Status) -> list[str]:
    return effect_lines(words, status, [*status.actions, *status.not_applied, *status.unsettled[:SHOWN_UNSETTLED]])


def landed_line(words: Words, run: Summary) -> str:
    """Says how many actions are done. A halted run needs this, since its counts of steps say nothing of its writes."""
    if run.undo:
        return undo.count_line(words, run.undo)
    line = words("effect.landed", count=run.actions_done) if run.actions_done else ""
    return words("effect.some_attested", line=line, count=run.actions_attested) if run.actions_attested else line


def doubt_line(words: Words, run: Summary) -> str:
    names = [effect.name for effect in run.unsettled if effect.outcome is ActionOutcome.UNKNOWN][:SHOWN_UNSETTLED]
    return words("effect.in_doubt", names=call_names(for_run(words, run), names, run.in_doubt)) if names else ""


def observation_lines(words: Words, run: Status, observations: Sequence[Observation] | None = None) -> list[str]:
    """Lists the given observations or, by default, those in the status."""
    lines = []
    for seen in run.observations if observations is None else observations:
        name, ago = with_versions(words, seen.name, seen.version), words.ago(seen.read_at)
        if seen.changed_by:
            line = words("seen.changed", name=name, ago=ago, action=call_name(words, seen.changed_by))
        elif seen.version != seen.expected:
            line = words("seen.moved", name=with_versions(words, seen.name, seen.expected, seen.version), ago=ago)
        else:
            line = words("seen.line", name=name, ago=ago)
        value = finding(words, seen.value, 120) if seen.value != seen.version else ""
        lines.append(words("seen.with_value", line=line, value=value) if value else line)
    is_cut = "observations" in run.cut and len(lines) <= len(run.observations)
    return [words("seen.title"), *lines, *[words("seen.more", run=run.id)] * is_cut] if lines else []


def files_line(words: Words, run: Status) -> str:
    latest = {file.name: file for file in run.files}.values()
    names = words.names([file.name if file.version == 1 else f"{file.name} v{file.version}" for file in latest])
    return words("status.latest_files" if "files" in run.cut else "status.files", names=names, run=run.id) * bool(names)


def exit_code_in(value: Any) -> Any:
    """Returns the exit code if this receipt or evidence is a command's, and otherwise None."""
    return value.get("exit_code") if isinstance(value, dict) and value.keys() <= {"exit_code", "output"} else None


def exit_line(words: Words, record: EvidenceRecord) -> str:
    """Names a command with its exit code, or returns nothing if the evidence is of another kind."""
    code = None if record.reported else exit_code_in(record.value)
    return "" if code is None else words("evidence.exit", name=clip(call_name(words, record.name), 60), code=code)


def last_words(value: dict[str, Any], limit: int) -> str:
    """Returns the end of the output in a command's evidence, on one line."""
    output = " ".join(str(value.get("output", "")).split())
    return output if len(output) <= limit else "…" + output[-limit:]


def finding(words: Words, value: Any, limit: int) -> str:
    """Words a receipt or a piece of evidence on one line. What a command printed matters only if it failed."""
    if (code := exit_code_in(value)) is not None:
        output = last_words(value, limit) if code or words.detailed else ""
        return words("effect.exit", code=code, output=output).rstrip(":： ")
    if isinstance(value, dict | list) and value and not words.detailed:
        if isinstance(value, dict):
            value = {key: item for key, item in value.items() if key != "sha256"} or value
            value = value["id"] if value.keys() == {"id"} else value
        return clip(in_one_line(words, value), limit)
    if isinstance(value, dict) and not any(isinstance(item, dict) for item in value.values()):
        fields = (words("field", name=words.name(key), value=as_text(item)) for key, item in value.items())
        return clip(words("field_break").join(fields), limit)
    return "" if value is None else clip(as_text(value), limit)


def effect_line(words: Words, effect: Effect, limit: int, *, in_a_fork: bool = False) -> str:
    key, name = f"outcome.{effect.outcome}", call_name(words, effect.name, effect.arguments, limit)
    if effect.outcome in (ActionOutcome.SKIPPED, ActionOutcome.ATTESTED_DONE) and effect.actor and effect.attempts:
        key += "_after_sending"
    elif effect.outcome in (ActionOutcome.DONE, ActionOutcome.SKIPPED):
        key += f"_{effect.settled_by}"
    elif effect.outcome is ActionOutcome.NEVER_SENT and in_a_fork:  # its parent may have made an attempt
        key += "_by_fork"
    line = words(key, name=name, who=words.person(effect.actor), attempt=effect.attempts, key=effect.key)
    receipt = finding(words, effect.receipt, limit)
    is_news = receipt and (words.detailed or receipt not in effect.arguments.split(", "))
    return words("effect.with_receipt", line=line, receipt=receipt) if is_news else line
