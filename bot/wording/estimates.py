"""When a run will finish, and how long its task usually takes.

A summary has an estimate only if it was read with the time, as in `summarise(tx, run, words.now)`.
"""

from handrail.bot.wording.catalogue import Words, clip
from handrail.bot.wording.times import time_of_day
from handrail.runtime.estimates.estimate import Estimate, Measured
from handrail.runtime.estimates.history import Usual
from handrail.runtime.status import Summary

WIDE = 2
"""A range is given in place of one figure when its ends are more than this many times apart."""
SHORTEST_ON_A_CARD = 30.0
_ROUNDED_TO = ((10, 1), (55, 5), (1200, 60), (7200, 300), (36_000, 1800), (864_000, 3600))
"""Up to each number of seconds, the unit to round to. An estimate must not look more exact than it is."""


def estimate_lines(run: Summary, words: Words) -> list[str]:
    """Answers "when will it finish?" in one or two lines. There are none for a run that is completed or closed."""
    if run.state.final:
        return []
    assert run.estimate, "the summary was read without `now`"
    found = run.estimate
    slow = _slow(words, found, timed=True)
    if found.seconds is None:
        usual = usual_line(found.usual, words) if found.usual and run.state.live and not found.scaled else ""
        return list(filter(None, [_why_none(words, run, found), slow or usual]))
    later = words("estimate.later", runs=_runs(words, found)) if found.earlier_runs and found.basis != "history" else ""
    return list(filter(None, [_answer(words, run, found), words.sentences(slow, later, *_left_out(words, found))]))


def status_lines(run: Summary, words: Words) -> list[str]:
    """Words the estimate for a full status, which has no need to explain that there is none."""
    found = run.estimate
    is_news = found and (found.seconds or found.slow or found.why_none in ("stalled", "overdue"))
    return estimate_lines(run, words) if is_news and not _is_only_a_timer(found) else []


def card_lines(run: Summary, words: Words) -> list[str]:
    """Words the estimate for the live card. Every line stays true until `valid_until`, so the card needs few edits."""
    if not (found := run.estimate):
        return []
    slow, line = _slow(words, found, timed=False), ""
    if found.why_none == "stalled" and found.pace:
        line = words("no_estimate.stalled_brief", time=time_of_day(words, words.now - found.pace.quiet))
    elif found.why_none == "overdue" and not slow and (found.worked or 0) >= SHORTEST_ON_A_CARD:
        line = words("no_estimate.overdue_brief")
    elif found.seconds and found.seconds >= SHORTEST_ON_A_CARD and not _is_only_a_timer(found):
        line = _on_the_card(words, found, found.seconds)
    return list(filter(None, [line, slow]))


def usual_line(usual: Usual | None, words: Words) -> str:
    """Answers "how long does it usually take?", given `usual_time(tx, task)` or a summary's `estimate.usual`."""
    if usual is None:
        return words("usual_time.none")
    runs, duration = words("estimate.runs", count=usual.runs), _rounded(words, usual.seconds)
    if usual.runs == 1:
        line = words("usual_time.once", duration=duration)
    elif usual.high < 1:
        line = words("usual_time.instant", runs=runs)
    elif _is_wide(usual.low, usual.high):
        low, high = _rounded(words, usual.low), _rounded(words, usual.high)
        line = words("usual_time.between", low=low, high=high, runs=runs)
    else:
        line = words("usual_time.about", duration=duration, runs=runs)
    return words.sentences(line, words(f"usual_time.{usual.awaits}") if usual.awaits else "")


def _answer(words: Words, run: Summary, found: Estimate) -> str:
    left = _left(words, found)
    if pace := found.pace:
        key = "estimate.pace" if pace.gained == pace.done else "estimate.pace_since"
        duration = words.duration(pace.seconds) if pace.seconds < 120 else _rounded(words, pace.seconds, finest=60)
        return words(key, left=left, gained=_number(pace.gained), duration=duration, **_counts(pace))
    if found.basis == "history":
        return words("estimate.history", left=left, runs=_runs(words, found))
    is_retry = any(wait.kind == "retry" for wait in run.waiting_for)
    return words("estimate.retry" if is_retry else "estimate.timer", left=left)


def _left(words: Words, found: Estimate) -> str:
    seconds, low, high = found.seconds or 0, found.low or 0, found.high or 0
    if found.growing or (found.basis == "timer" and (found.more_may_follow or found.untimed_steps)):
        return words("estimate.at_least", duration=_rounded(words, seconds))
    if _is_wide(low, high, found.usual.seconds if found.usual else 0):
        return words("estimate.between", low=_rounded(words, low), high=_rounded(words, high))
    return words("estimate.about", duration=_rounded(words, seconds))


def _left_out(words: Words, found: Estimate) -> list[str]:
    untimed = words("estimate.untimed", count=found.untimed_steps) if found.untimed_steps else ""
    return [
        words("estimate.growing") * found.growing,
        untimed or words("estimate.more_may_follow") * found.more_may_follow,
        words(f"wait_ahead.{found.awaits}") if found.awaits else "",
    ]


def _on_the_card(words: Words, found: Estimate, seconds: float) -> str:
    """Gives the time left only if progress edits the card often enough to keep it true, and otherwise a time of day."""
    is_wide = _is_wide(found.low or 0, found.high or 0, found.usual.seconds if found.usual else 0)
    if found.pace and found.pace.interval <= max(60, seconds / 10):
        left = _left(words, found)
    elif found.finish_at and not is_wide:
        left = words("estimate.finish_at", time=time_of_day(words, found.finish_at))
    elif found.pace:
        time = time_of_day(words, words.now + found.pace.left)
        left = words("estimate.reach_at", total=_number(found.pace.total), time=time)
    else:
        return usual_line(found.usual, words) * (found.usual is not None and not found.scaled and not found.slow)
    if found.pace:
        return words.sentences(words(f"estimate.{found.basis}_brief", left=left), *_left_out(words, found))
    if found.earlier_runs:
        return words("estimate.history", left=left, runs=_runs(words, found))
    return words("estimate.timer", left=left)


def _why_none(words: Words, run: Summary, found: Estimate) -> str:
    why, pace = str(found.why_none), found.pace
    if why == "halted":
        why = run.state.value
    elif why == "queued" and run.interrupted:
        why = "interrupted"
    elif why == "untimed" and found.usual:
        why = "untimed_step"
    elif why == "finishing" and pace:
        why = "counted"
    details = _counts(pace) | {"duration": words.duration(pace.quiet)} if pace else {}
    resource = next((clip(wait.name, 60) for wait in run.waiting_for if wait.kind == "resource"), "")
    return words(f"no_estimate.{why}", name=resource, worked=words.duration(found.worked or 0), **details)


def _slow(words: Words, found: Estimate, *, timed: bool) -> str:
    if not (found.slow and found.usual):
        return ""
    if found.scaled:
        return words("estimate.slow_for_size")
    usual, worked = _rounded(words, found.usual.seconds), words.duration(found.worked or 0)
    if timed and (found.worked or 0) > found.usual.seconds:
        return words("estimate.slow", worked=worked, usual=usual)
    return words("estimate.slow_brief", usual=usual)


def _is_only_a_timer(found: Estimate | None) -> bool:
    """Whether the estimate adds nothing to the line about the wait."""
    return bool(found and found.basis == "timer" and not found.finish_at and not found.earlier_runs and not found.slow)


def _is_wide(low: float, high: float, whole: float = 0) -> bool:
    """Whether one figure would hide the doubt. Near the end, a range that is small beside the whole run does not."""
    return high > WIDE * low and high - low > max(whole / 4, 10)


def _runs(words: Words, found: Estimate) -> str:
    runs = words("estimate.runs", count=found.earlier_runs)
    return words("estimate.scaled", runs=runs) if found.scaled and found.basis == "history" else runs


def _rounded(words: Words, seconds: float, finest: int = 0) -> str:
    unit = finest or next((unit for limit, unit in _ROUNDED_TO if seconds <= limit), 86_400)
    return words.duration(max(round(seconds / unit), 1) * unit)


def _counts(pace: Measured) -> dict[str, str]:
    return {"done": _number(pace.done), "total": _number(pace.total)}


def _number(number: float) -> str:
    return f"{number:,.2f}".rstrip("0").rstrip(".")
