"""What a run has done to the world outside, and what it last saw there."""

from collections.abc import Sequence
from typing import Any

from handrail.bot.wording.catalogue import Words, clip
from handrail.bot.wording.layout import as_text
from handrail.runtime.status import Status, Summary
from handrail.storage.outside_records import ActionState, Artifact, Effect, Observation, SettledBy

SHOWN_UNSETTLED = 3


def effect_lines(
    words: Words, run: Summary, effects: Sequence[Effect], done: int, limit: int = 80, title: str = ""
) -> list[str]:
    """What code recorded, then what a person attested, then what is in doubt. `done` counts the unlisted too."""
    by_code = [effect_line(words, effect, limit) for effect in effects if effect.settled_by is not SettledBy.PERSON]
    attested = [effect_line(words, effect, limit) for effect in effects if effect.settled_by is SettledBy.PERSON]
    in_doubt = [effect_line(words, effect, limit) for effect in run.unsettled[:SHOWN_UNSETTLED]]
    if earlier := done - sum(effect.state is ActionState.DONE for effect in effects):
        by_code.insert(0, words("effect.earlier", count=earlier))
    if len(run.unsettled) > SHOWN_UNSETTLED:
        in_doubt.append(words("effect.more_unsettled", run=run.id))
    return [
        *([title or words("effect.title"), *by_code, *in_doubt] if by_code or in_doubt else []),
        *([words("effect.attested_title"), *attested] if attested else []),
    ]


def effects_of(words: Words, status: Status) -> list[str]:
    return effect_lines(words, status, status.actions, status.actions_done)


def with_arguments(name: str, arguments: str, limit: int = 80) -> str:
    return f"{clip(name, 80)} ({clip(arguments, limit)})" if arguments else clip(name, 80)


def observation_lines(words: Words, observations: Sequence[Observation]) -> list[str]:
    lines = []
    for seen in observations:
        values = {"name": clip(seen.name, 60), "version": _version(seen.version), "ago": words.ago(seen.read_at)}
        if seen.changed_by:
            lines.append(words("seen.changed", action=clip(seen.changed_by, 60), **values))
        elif seen.version != seen.expected:
            lines.append(words("seen.moved", expected=_version(seen.expected), **values))
        else:
            lines.append(words("seen.line", **values))
    return [words("seen.title"), *lines] if lines else []


def files_line(words: Words, files: Sequence[Artifact]) -> str:
    latest = {file.name: file for file in files}.values()
    names = [file.name if file.version == 1 else f"{file.name} v{file.version}" for file in latest]
    return words("status.files", names=words.names(names)) if names else ""


def finding(words: Words, value: Any, limit: int) -> str:
    """A receipt, or a piece of evidence."""
    if isinstance(value, dict) and "exit_code" in value and value.keys() <= {"exit_code", "output"}:
        output = " ".join(str(value.get("output", "")).split())
        ending = output if len(output) <= limit else "…" + output[-limit:]
        return words("effect.exit", code=value["exit_code"], output=ending).rstrip(":： ")
    if isinstance(value, dict) and not any(isinstance(item, dict | list) for item in value.values()):
        return clip(", ".join(f"{key}: {as_text(item)}" for key, item in value.items()), limit)
    return "" if value is None else clip(as_text(value), limit)


def effect_line(words: Words, effect: Effect, limit: int) -> str:
    way = effect.settled_by if effect.state in (ActionState.DONE, ActionState.SKIPPED) else ""
    name, who = with_arguments(effect.name, effect.arguments, limit), words.person(effect.actor)
    line = words(f"effect.{effect.state}_{way}".removesuffix("_"), name=name, who=who)
    receipt = finding(words, effect.receipt, limit)
    return words("effect.with_receipt", line=line, receipt=receipt) if receipt else line


def _version(version: Any) -> str:
    return clip(as_text(version), 40)
