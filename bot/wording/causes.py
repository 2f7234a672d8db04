"""Why a run is blocked, failed or closed."""

from collections.abc import Sequence
from typing import Any

from handrail.bot.wording import budget, undo, worker_faults
from handrail.bot.wording.catalogue import Words, clip
from handrail.bot.wording.errors import error_text, in_own_words
from handrail.bot.wording.marks import carrying
from handrail.bot.wording.names import call_name, review_name, with_versions
from handrail.bot.wording.times import date_and_time
from handrail.runtime.base.names import AGAIN
from handrail.storage.records.runs import Cause, Going, Reason


def cause_line(words: Words, reason: Reason, limit: int = 300) -> str:
    text, sort = without_last_colon(_cause(words, reason, limit)), reason.detail.get("sort")
    return words(f"sort.{sort}", cause=text) if sort and reason.cause is not Cause.OUTCOME_UNKNOWN else text


def without_last_colon(line: str) -> str:
    """A message ends in one if its last value is empty."""
    return carrying(line.removesuffix(": ").removesuffix("："), line)


def error_of(words: Words, values: dict[str, Any]) -> str:
    """Words what went wrong with an attempt: an error, a check's answer, or whatever cut it off."""
    if "returned" in values:
        is_a_plain_no = values["returned"] == "False" and not words.detailed
        return "" if is_a_plain_no else words("cause.returned", **values)
    if "type" in values:
        return error_text(words, values)
    return words("cause.cut_off", by=words(f"fault.{values['by']}")) if "by" in values else words("cause.crash")


def going_names(words: Words, going: Sequence[Going], total: int = 0) -> str:
    names = [words(f"going.{item.kind}", name=call_name(words, item.name) or words("going.task")) for item in going[:5]]
    return words.names(names, max(total, len(going)))


def clipped(detail: dict[str, Any], limit: int) -> dict[str, Any]:
    return {key: clip(value, limit) if isinstance(value, str) else value for key, value in detail.items()}


def _cause(words: Words, reason: Reason, limit: int) -> str:
    detail = reason.detail
    name = call_name(words, reason.name)
    values = clipped(detail, limit) | {"name": name}
    values |= {"error": error_of(words, values)} if "type" in detail else {}
    match reason.cause:
        case Cause.ERROR if reason.name:
            return words("cause.error_after_step" if detail.get("after") else "cause.error_in_step", **values)
        case Cause.ATTEMPTS_SPENT:
            count = detail["attempts"]
            return words("cause.attempts_spent", name=name, count=count, error=error_of(words, values))
        case Cause.EVIDENCE_MISSING:
            return words("cause.evidence_missing", name=name, finding=error_of(words, values))
        case Cause.DIVERGED if detail["change"] == "item":
            return words("cause.diverged_item", **values)
        case Cause.DIVERGED:
            digests = {side: detail[side][:6] for side in ("was", "now") if side in detail}
            fix = words("cause.restore_code" if detail["new_code"] else "cause.not_repeatable")
            where = [words("cause.diverged_at", **values)] if detail.get("line") else []
            return words.sentences(words(f"cause.diverged_{detail['change']}", **values | digests), *where, fix)
        case Cause.OUTCOME_UNKNOWN:
            action = call_name(words, reason.name, detail["arguments"])
            error = error_of(words, clipped(detail["error"] or {}, limit))
            why = words(f"unknown.{detail['why']}", error=error_of(words, values))
            return "\n".join(
                [words("cause.outcome_unknown", action=action, attempt=detail["attempt"], error=error), why]
            )
        case Cause.UNCONFIRMED if "line" in detail:
            action = call_name(words, reason.name.removesuffix(AGAIN), detail["arguments"])
            return words("cause.retried", action=action, file=detail["file"], line=detail["line"])
        case Cause.UNCONFIRMED:
            action = call_name(words, reason.name, detail["arguments"])
            kept = call_name(words, detail["kept"], detail["kept_arguments"]) if "kept" in detail else ""
            owner = words.person(detail.get("owner", ""))
            unreleased = "cause.unreleased" + ("_again" if "attempts" in detail else "_by_fork" * ("fork" in detail))
            why = words(unreleased if "owner" in detail else "cause.unconfirmed", action=action, who=owner)
            return words.sentences(why, kept and words("cause.kept", kept=kept))
        case Cause.ROLLED_BACK:
            return undo.why(words, detail["actor"], reason.name, detail["message"], limit)
        case Cause.UNDO_FAILED:
            values["error"] = error_of(words, values) if "type" in detail else ""
        case Cause.REALITY_CHANGED if "key" in detail:
            versions = [version for version in (detail["was"], detail["now"]) if version is not None]
            moved = with_versions(words, reason.name, *versions)
            return words("cause.undo_moved", name=moved, before=call_name(words, detail["before"]))
        case Cause.REALITY_CHANGED:
            values["name"] = with_versions(words, reason.name, detail["was"], detail["now"])
            values["before"] = call_name(words, detail["before"])
            changes = [
                f"{words.name(key)}: {was} → {now}".removeprefix(": ") for key, was, now in detail["differences"]
            ]
            void = [words("cause.approval_void")] if detail.get("voided") else []
            return "\n".join([words("cause.reality_changed", **values), *changes, *void])
        case Cause.EDIT_IGNORED if detail["unread"]:
            return words("cause.edit_unread", **values)
        case Cause.INPUT_INVALID:
            values["message"] = in_own_words(words, values["message"])
        case Cause.STILL_RUNNING:
            values["names"] = going_names(words, [Going(**item) for item in detail["going"]], detail["going_count"])
        case Cause.CRASHED_WORKER | Cause.FROZE_WORKER:
            return worker_faults.cause(words, reason)
        case Cause.REJECTED if detail["changes"]:
            key = "script.changes_asked" if "script" in detail else "cause.changes_not_handled"
            return words(key, **values, who=words.person(detail["actor"]))
        case Cause.EXPIRED if "call" in detail:  # The first release did not record what kind of call it was.
            return words(f"cause.expired_{detail['call']}", name=name, **review_name(words, reason.name))
        case Cause.ARTIFACT_ALTERED:
            return words("cause.artifact_altered", **values | {"found": words(f"found.{detail['found']}")})
        case Cause.BUDGET_SPENT:
            return budget.spent(words, detail["budget"], detail["limit"])
        case Cause.MODEL_REFUSED:
            return words(f"model_refused.{detail['why']}", error=error_of(words, values))
        case Cause.MISSED:
            values["first"] = date_and_time(detail["first"], detail["tz"])
        case Cause.REPORTER_QUIET | Cause.STOP_UNCONFIRMED:
            values["ago"] = words.ago(detail["heard_at"])
        case Cause.REPORTER_FAILED:
            how = "script.exited" if detail["exit_code"] else "script.failed"
            values["what"] = words(f"{how}_in" if reason.name else how, name=name, code=detail["exit_code"])
        case Cause.VERSION_CHANGED:
            values |= {side: values[side] or words("checkpoint.none") for side in ("was", "now")}
        case Cause.CLOSED_BY_PERSON if "by_block" in detail:
            return words("cause.closed_by_block", who=words.person(detail["actor"]))
        case Cause.GUEST_BLOCKED | Cause.GUEST_NOT_ADMITTED:
            values["who"] = words.person(detail["person"])
        case Cause.CLOSED_BY_PERSON | Cause.REJECTED | Cause.ROLE_LOST | Cause.APPROVER_LOST:
            values["who"] = words.person(detail.get("actor") or detail["person"])
            if second := detail.get("escalated_to"):
                values["role"] = words("either", names=words.role(detail["role"]), last=words.role(second))
    return words(f"cause.{reason.cause}", **values)
