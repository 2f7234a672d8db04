"""Says that a run has crashed or frozen its worker, where, and what fixes that."""

from handrail.bot.wording.catalogue import Words, clip
from handrail.bot.wording.names import call_name
from handrail.storage.records.runs import Cause, Reason

LONGEST_FILE_NAME = 80


def cause(words: Words, reason: Reason) -> str:
    detail = reason.detail
    if reason.cause is Cause.FROZE_WORKER:
        what = words("cause.froze_worker", duration=words.duration(detail["seconds"]))
    else:
        how = _how_it_died(reason)
        what = words("cause.crashed_worker" if how == "crashed" else f"cause.worker_{how}", **detail)
    if "line" in detail:
        where = words("worker_fault.at_line", file=clip(detail["file"], LONGEST_FILE_NAME), line=detail["line"])
    else:
        where = words("worker_fault.in_call", name=call_name(words, reason.name)) if reason.name else ""
    return words.sentences(what, where)


def fix(words: Words, reason: Reason) -> str:
    sort = "froze" if reason.cause is Cause.FROZE_WORKER else _how_it_died(reason)
    return words(f"worker_fix.{sort}")


def _how_it_died(reason: Reason) -> str:
    if "exit_code" in reason.detail:
        return "exited"
    return "killed" if reason.detail["signal"] == "SIGKILL" else "crashed"
