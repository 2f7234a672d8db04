"""Answers to yes-or-no questions about a run. A yes or a no is said only where the records bear it out."""

from collections.abc import Sequence
from typing import Literal

from handrail.bot.wording import undo
from handrail.bot.wording.actions import LANDED, finding, landed_line
from handrail.bot.wording.catalogue import Words, clip
from handrail.bot.wording.layout import as_text
from handrail.bot.wording.names import call_name
from handrail.bot.wording.next_steps import RESUMABLE
from handrail.bot.wording.status import batch_lines
from handrail.runtime.ids import SHORT_KEY
from handrail.runtime.status import Status
from handrail.storage.records.actions import ActionOutcome, Effect
from handrail.storage.records.runs import State

_IN_DOUBT = (ActionOutcome.UNKNOWN, ActionOutcome.IN_FLIGHT, ActionOutcome.FAILED)


def yes_or_no(words: Words, holds: object, then: str, sense: Literal["", "_any", "_is"] = "") -> str:
    """Some languages answer "is there any?" and "is it Ann?" each with a word of its own."""
    return words.sentences(words(f"verdict.{'yes' if holds else 'no'}{sense}"), then)


def whether_it_happened(words: Words, run: Status, stands: str, *, is_about_a_change: bool) -> list[str]:
    """With `is_about_a_change` the question is whether something was sent or paid, which a run's end does not show."""
    if doubt := in_doubt(run):
        return _not_known(words, run, doubt)
    if run.undo and run.undo.undone.count:
        return [words("undo.was_done" if run.undo.is_whole else "undo.was_partly"), *undo.action_lines(words, run.undo)]
    done = [each for each in run.actions if each.outcome in LANDED]
    if run.state is not State.COMPLETED:
        if run.actions_done:
            return [words.sentences(words("verdict.partly"), receipts(words, done, run)), stands]
        nothing = words("verdict.no_changes") * (is_about_a_change and not run.state.live and _is_all_shown(run))
        return [words.sentences(_no(words, run), stands), _denials(words, run) or nothing]
    left_out = [each for each in (*run.actions, *run.not_applied) if each.outcome not in LANDED]
    if left_out or any(batch.failed for batch in run.batches):
        has_some = run.actions_done or any(batch.done for batch in run.batches)
        certain = [each for each in left_out if each not in _denied(run)]
        undone = words("verdict.not_done", names=_names(words, certain)) if certain else ""
        undone = undone if left_out else batch_lines(words, run)[-1]
        first = words.sentences(words("verdict.partly") if has_some else _no(words, run), undone)
        return [first, words.sentences(_denials(words, run), stands)]
    if is_about_a_change and not done:
        return [words.sentences(words("verdict.unknown"), words("verdict.no_changes"), stands), result(words, run)]
    yes = words("verdict.yes_attested" if run.actions_attested else "verdict.yes")
    return [words.sentences(yes, stands), words.sentences(receipts(words, done, run), result(words, run))]


def whether_it_was_repeated(words: Words, run: Status, stands: str) -> list[str]:
    sent = [each for each in (*run.actions, *run.not_applied, *run.unsettled) if each.attempts]
    if not sent and not _is_all_shown(run):
        return [words("verdict.too_many"), stands]
    if not sent:
        by_hand = landed_line(words, run)
        return [words.sentences(words("verdict.not_by_this_run"), by_hand or words("verdict.no_changes")), stands]
    lines = [words("verdict.sent", name=call_name(words, each.name), count=each.attempts) for each in sent[-3:]]
    is_once = len({each.name for each in sent}) == sum(each.attempts for each in sent) and _is_all_shown(run)
    return [words.sentences(words("verdict.not_by_this_run") * is_once, *lines), stands]


def whether_to_retry(words: Words, run: Status, stands: str, *, is_about_harm: bool) -> list[str]:
    """With `is_about_harm` the question was "would it pay twice?", to which the safe answer is a no."""
    safe, unsafe = map(
        words, ("verdict.no_harm", "verdict.perhaps") if is_about_harm else ("verdict.yes_safe", "verdict.no_safe")
    )
    if doubt := in_doubt(run):
        return [
            words.sentences(unsafe, words("verdict.retry_in_doubt", name=_names(words, [doubt]))),
            look_up(words, doubt),
        ]
    if run.reporter:
        return [words.sentences(words("verdict.unknown"), words("verdict.retry_script")), stands]
    if run.state is State.HELD:
        return [words("takeover.only_they", run=run.id), stands]
    safe_if = words("verdict.safe_if", names=_names(words, denied)) if (denied := _denied(run)) else ""
    if run.state in RESUMABLE:
        return [words.sentences(safe_if or safe, words("verdict.retry_resume")), stands]
    if run.state.final and run.actions_done:
        return [words.sentences(unsafe, words("verdict.retry_repeats", changes=landed_line(words, run))), stands]
    if run.state.final:
        nothing = landed_line(words, run) or words("verdict.no_changes" if _is_all_shown(run) else "verdict.too_many")
        return [words.sentences(words("verdict.retry_anew"), safe_if or nothing), stands]
    return [words("verdict.retry_needless"), stands]


def in_doubt(run: Status) -> Effect | None:
    """Returns an action that may or may not have taken effect."""
    for each in (*run.unsettled, *run.actions):
        if each.outcome in _IN_DOUBT or (each.outcome is ActionOutcome.SKIPPED and each.actor and each.attempts):
            return each
    return None


def receipts(words: Words, done: Sequence[Effect], run: Status | None = None) -> str:
    """With `run` it also counts that run's changes, if it has more than are named."""
    parts = []
    for each in done[-2:]:
        key = "verdict.attested" if each.outcome is ActionOutcome.ATTESTED_DONE else "verdict.done"
        part = words(key, name=call_name(words, each.name), who=words.person(each.actor))
        receipt = finding(words, each.receipt, 80)
        parts.append(words("verdict.receipt", action=part, receipt=receipt) if receipt else part)
    more = landed_line(words, run) if run and run.actions_done > len(parts) else ""
    return words("verdict.sentence", text=words("list_break").join(filter(None, [more, *parts]))) if parts else ""


def result(words: Words, run: Status) -> str:
    key = "script.says" if run.reporter else "verdict.model_says" if run.position.agent else "status.result"
    return words(key, result=clip(as_text(run.result), 200)) if run.result is not None else ""


def _no(words: Words, run: Status) -> str:
    if _denied(run):
        return words("verdict.no_attested")
    return words("verdict.no" if _is_all_shown(run) else "verdict.too_many")


def _denied(run: Status) -> list[Effect]:
    """Returns the actions that were sent, and that only a person's word says did not take effect."""
    return [each for each in (*run.unsettled, *run.not_applied) if each.outcome is ActionOutcome.ATTESTED_NOT_DONE]


def _denials(words: Words, run: Status) -> str:
    return words.sentences(
        *(
            words("verdict.denied", name=call_name(words, each.name), who=words.person(each.actor))
            for each in _denied(run)[:2]
        )
    )


def _is_all_shown(run: Status) -> bool:
    """A status lists only a few actions of each kind, and one that it leaves out may have been sent."""
    return len(run.actions) + len(run.not_applied) + len(run.unsettled) >= run.actions_on_record


def _not_known(words: Words, run: Status, action: Effect) -> list[str]:
    name, ago = call_name(words, action.name), words.ago(action.at)
    if action.outcome is ActionOutcome.IN_FLIGHT:
        return [words("verdict.in_flight", name=name), landed_line(words, run)]
    key = "verdict.ran_and_failed" if action.outcome is ActionOutcome.FAILED else "verdict.unconfirmed"
    first = words.sentences(words("verdict.unknown"), words(key, name=name, count=action.attempts, ago=ago))
    return [
        first,
        look_up(words, action),
        receipts(words, [each for each in run.actions if each.outcome in LANDED], run),
    ]


def look_up(words: Words, action: Effect) -> str:
    if action.outcome is ActionOutcome.IN_FLIGHT:
        return ""
    key = "verdict.look_up" if action.outcome is ActionOutcome.UNKNOWN else "verdict.look_first"
    return words(key, key=action.key[:SHORT_KEY])


def _names(words: Words, effects: Sequence[Effect]) -> str:
    return words.names([call_name(words, each.name) for each in effects[:3]], len(effects))
