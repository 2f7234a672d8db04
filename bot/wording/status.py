"""Where a run is: the answer to a question, the card that is kept up to date, and a line in a list."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from handrail.adapters.messages import Button, Card
from handrail.bot.access.people import is_local
from handrail.bot.wording import agents, budget, estimates, resources, reviews, scripts, undo
from handrail.bot.wording.actions import (
    doubt_line,
    effects_of,
    exit_line,
    files_line,
    finding,
    landed_line,
    observation_lines,
)
from handrail.bot.wording.catalogue import Words, clip
from handrail.bot.wording.causes import cause_line, going_names
from handrail.bot.wording.errors import kind_line
from handrail.bot.wording.events import event_line
from handrail.bot.wording.layout import as_text, bar, paragraphs, tallied
from handrail.bot.wording.marks import first_line, joined
from handrail.bot.wording.names import call_name, call_names, for_run
from handrail.bot.wording.next_steps import advice, buttons, with_details
from handrail.bot.wording.output import last_output, output_on_card
from handrail.runtime.status import BatchStatus, CurrentCall, Status, Summary, Wait
from handrail.runtime.values.payloads import Question
from handrail.storage.records.calls import CallKind
from handrail.storage.records.evidence import EvidenceRecord
from handrail.storage.records.reviews import ReviewState
from handrail.storage.records.runs import Cause, State

SHOWN_WAITS = SHOWN_STEPS = 3
MOST_CHOICE_BUTTONS = 8

_HALTED = (State.BLOCKED, State.FAILED, State.STOPPED, State.HELD, State.CLOSED)
_ICONS = {
    State.QUEUED: "🕓",
    State.RUNNING: "⏳",
    State.WAITING: "💤",
    State.BLOCKED: "🚧",
    State.FAILED: "❌",
    State.STOPPING: "🛑",
    State.STOPPED: "🛑",
    State.HELD: "🙋",
    State.COMPLETED: "✅",
    State.CLOSED: "🚫",
}


def answer(words: Words, status: Status) -> Card:
    """Gives the whole status, which Details leads to: the state and waits, then events, actions and evidence."""
    questions = [wait.question for wait in status.waiting_for if wait.question]
    choices = choice_buttons(words, status.id, questions[0]) if len(questions) == 1 else ()
    state = [
        state_with_age(words, status),
        words("by_guest.line", who=words.account(status.requester)) * status.by_guest,
        in_whose_hands(words, status),
        place_in_queue(words, status),
        cause(words, status),
        current_line(words, status, timed=True),
        *_wait_lines(words, status, timed=True),
        how_to_answer(words, status.id, questions[0]) if questions and not (choices and words.has_buttons) else "",
        kept_signals(words, status),
        scripts.last_heard(words, status),
    ]
    state += (
        batch_lines(words, status)
        if status.state is State.COMPLETED and not status.undo
        else progress_lines(words, status)
    )
    state += [*estimates.status_lines(status, words), budget.line(words, status)]
    if status.position.progress and status.state is State.RUNNING and not status.undo:
        state.append(words("status.last_progress", ago=words.ago(status.active_at)))
    is_the_tasks = status.result is not None and not agents.result_is_its_claim(status)
    says = "script.says" if status.reporter else "status.result"
    result = words(says, result=clip(as_text(status.result), 300)) if is_the_tasks else ""
    rest = paragraphs(
        observation_lines(words, status),
        [*_latest(words, status), kind_line(words, status.reason.detail) if status.reason else ""],
        effects_of(words, status),
        [
            result,
            agents.claim(words, status),
            agents.missing(words, status),
            *proof_lines(words, status),
            left_line(words, status),
        ],
        advice(words, status),
    )
    body = paragraphs(state) + last_output(words, status) + rest + words.link_to(status.id)
    return Card(title(status), body, choices or buttons(words, status))


def run_card(words: Words, run: Summary) -> Card:
    """Words the card that is edited as the run moves. It shows no running time, which would soon be wrong."""
    lines = [
        "" if run.state is State.WAITING and run.waiting_for else final_state(words, run),
        in_whose_hands(words, run),
        cause(words, run, 150),
        current_line(words, run, timed=False),
        *_wait_lines(words, run, timed=False),
    ]
    lines += [doubt_line(words, run) * _is_in_doubt_unsaid(run), *progress_lines(words, run)]
    lines += estimates.card_lines(run, words)
    offered = buttons(words, run) if run.state is State.COMPLETED else with_details(words, run)
    return Card(title(run), paragraphs(lines) + output_on_card(words, run) + words.link_to(run.id), offered)


def listing(words: Words, runs: Sequence[Summary]) -> list[str]:
    """Words a list of runs, with two lines for each."""
    entries = []
    for run in runs:
        brief = joined(" · ", [state_with_age(words, run), words("by_guest.mark") * run.by_guest, in_brief(words, run)])
        entries.append(f"{title(run, 60)}\n{brief}")
    return entries


def title(run: Summary, limit: int = 120) -> str:
    icon = _ICONS[run.state]
    if run.state is State.CLOSED and run.in_doubt:
        icon = "⚠️"
    elif run.undo and (run.state is State.CLOSED or (run.undo.in_run and run.undo.undone.count)):
        icon = undo.ICON if run.undo.undone.count or run.undo.is_whole else "⚠️"
    elif run.state is State.COMPLETED and not run.verified:
        icon = "🏁"
    elif any(wait.question for wait in run.waiting_for):
        icon = "❓"
    elif any(wait.review for wait in run.waiting_for):
        icon = "📝"
    return f"{icon} {run.id} · {clip(run.goal, limit)}"


def state_name(words: Words, run: Summary) -> str:
    if rolled_back := undo.state_name(words, run):
        return rolled_back
    if run.state is State.QUEUED and run.interrupted:
        return words("state.paused")
    if run.state is State.CLOSED and run.in_doubt:
        return words("state.closed_in_doubt")
    if run.reason and run.reason.cause in (Cause.MISSED, Cause.OVERLAPPED):
        return words("state.skipped")
    return words("state.unverified" if run.state is State.COMPLETED and not run.verified else f"state.{run.state}")


def final_state(words: Words, run: Summary) -> str:
    if run.state is not State.COMPLETED or run.undo:
        return state_name(words, run)
    return words("state.took", state=state_name(words, run), duration=words.duration(run.since - run.created_at))


def state_with_age(words: Words, run: Summary) -> str:
    if not run.state.live:
        return words("state.ended", state=state_name(words, run), ago=words.ago(run.since))
    since = run.since
    if run.state is State.WAITING:  # a reminder wakes the run for a moment, and does not end the wait
        since = min((wait.since for wait in run.waiting_for if wait.question or wait.review or wait.key), default=since)
    key = "state.so_far" if run.state is State.WAITING else "state.lasting"
    return words(key, state=state_name(words, run), duration=words.since(since))


def cause(words: Words, run: Summary, limit: int = 300) -> str:
    line = cause_line(for_run(words, run), run.reason, limit) if run.reason else ""
    return words("status.before", cause=line) if line and run.state in (State.STOPPED, State.HELD) else line


def in_whose_hands(words: Words, run: Summary) -> str:
    if run.stopping and run.stopping.forced_by:
        return words("force.under_way", who=words.person(run.stopping.forced_by))
    if run.stopping and run.state is State.STOPPING:
        asked = words("status.stop_asked", who=words.person(run.stopping.by)) if run.stopping.by else ""
        going = words("stop.cannot", names=going_names(words, run.stopping.awaiting)) if run.stopping.awaiting else ""
        going = words("script.not_confirmed") if run.reporter and not run.reporter.ended else going
        then = words("status.then_operators") if run.stopping.for_takeover else ""
        return "\n".join(filter(None, [words.sentences(asked, then), going]))
    if run.state is State.HELD:
        owner = words("status.owner", who=words.person(run.owner)) if run.owner else words("status.unclaimed")
        return f"{owner}\n{scripts.how_it_stands(words, run)}" if run.reporter else owner
    return ""


def place_in_queue(words: Words, run: Summary) -> str:
    """A card that is kept up to date leaves this out, since it is not edited when other runs are claimed."""
    return "" if run.ahead is None else words("queue.ahead" if run.ahead else "queue.next", count=run.ahead)


def choice_labels(words: Words, asked: Question) -> list[Any]:
    """Returns the labels of a question's buttons. Each label is also a valid answer."""
    return [words("button.yes"), words("button.no")] if asked.shape.kind == "boolean" else list(asked.shape.choices)


def choice_buttons(words: Words, run: str, asked: Question) -> tuple[Button, ...]:
    labels = choice_labels(words, asked)
    if len(labels) > MOST_CHOICE_BUTTONS:
        return ()
    return tuple(
        words.button(str(label).strip() or "∅", "choose", run, asked.question_id, index)
        for index, label in enumerate(labels)
    )


def how_to_answer(words: Words, run: str, asked: Question) -> str:
    if not asked.shape.is_attached:
        return words("wait.how", run=run)
    return words("question.in_a_terminal" if is_local(words.reader) else "wait.how_file", run=run)


def progress_lines(words: Words, run: Summary) -> list[str]:
    """Words progress with one bar: for the current batch, or else what the task reports, or else its plan."""
    if run.undo:
        return [*undo.origin_lines(words, run), landed_line(words, run), resources.holding(words, run)]
    position, lines = run.position, []
    steps, progress = steps_line(words, run), position.progress
    if position.batches and not run.state.final and (batch := run.batches[-1]).done < batch.total:
        lines.append(f"{bar(batch.done, batch.total)} {_counts(words, batch.done, batch.total)}")
    elif progress and progress.total and (progress.done < progress.total or not position.planned or run.current):
        lines.append(f"{bar(progress.done, progress.total)} {_counts(words, progress.done, progress.total)}")
        lines.append(clip(progress.note, 80) if run.state is not State.COMPLETED else "")
    elif position.planned:
        steps = f"{bar(position.planned_done, position.planned)} {steps}"
    return [
        *lines,
        *batch_lines(words, run),
        " · ".join(filter(None, [agents.turn(words, run), steps, landed_line(words, run) * (run.state in _HALTED)])),
        resources.holding(words, run),
        words("schedule.late") if run.firing and run.firing.late else "",
        words("status.round", round=run.round) if run.round > 1 else "",
        words("status.unread", count=run.unread) if run.unread and not run.state.final else "",
    ]


def steps_line(words: Words, run: Summary) -> str:
    position = run.position
    if position.planned:
        return words("status.planned", done=position.planned_done, count=position.planned)
    return words("status.steps", count=position.steps_done) if position.steps_done else ""


def batch_lines(words: Words, run: Summary) -> list[str]:
    return [_batch(words, batch) for batch in run.batches]


def proof_lines(words: Words, status: Status) -> list[str]:
    return [
        *(scripts.proof_lines if status.reporter else _checks)(words, status),
        unverified_line(words, status),
        *decision_lines(words, status),
        files_line(words, status),
    ]


def verified_line(words: Words, status: Status) -> str:
    """Names the checks that have passed, without what they found, apart from a command's exit code."""
    names = list(dict.fromkeys(_check_name(words, record) for record in status.evidence if record.holds))
    unlisted = status.position.verified - sum(record.holds for record in status.evidence)
    return words("status.verified", names=words.listing(names, len(names) + unlisted)) if names else ""


def decision_lines(words: Words, status: Status) -> list[str]:
    words = for_run(words, status)
    return [
        *(reviews.outcome(words, review) for review in status.reviews if review.state is ReviewState.APPROVED),
        *(
            words("status.refused", name=reviews.name_of(words, review)["it"], outcome=reviews.outcome(words, review))
            for review in status.reviews
            if review.for_tool and review.state in (ReviewState.REJECTED, ReviewState.CHANGES)
        ),
        words("status.more_reviews") * ("reviews" in status.cut),
    ]


def unverified_line(words: Words, run: Summary) -> str:
    if run.undo and run.undo.undone.count:  # it would call a reversed action done
        return ""
    latest: Counter[str] = Counter()
    for name, count in run.position.unverified_latest.items():
        batch = next((f"{each.name}/" for each in run.batches if name.startswith(f"{each.name}/")), "")
        latest[call_name(for_run(words, run), name if words.detailed else name.removeprefix(batch))] += count
    names, unlisted = tallied(latest), run.position.unverified - sum(latest.values())
    key = "script.steps" if run.reporter else "status.unverified"
    return words(key, names=words.names(names, len(names) + unlisted)) if names else ""


def left_line(words: Words, run: Status) -> str:
    begun = run.reporter.step if run.reporter and run.state is not State.RUNNING else ""
    ahead = [name for name in run.remaining.names if name != begun]
    names = call_names(words, ahead, run.remaining.count - (begun in run.remaining.names))
    names = names if ahead else words("open.more_planned", count=run.remaining.count) * bool(names)
    ended = run.state.final or run.undo
    never = "script.never_reported" if run.reporter else "status.never_ran"
    left = words(never if ended else "status.left", names=names) if names else ""
    return "\n".join(filter(None, [scripts.under_way(words, run), left]))


def _checks(words: Words, status: Status) -> list[str]:
    position = status.position
    held = [_proof(words, record) for record in status.evidence if record.holds]
    latest = {record.name: record for record in status.evidence}
    failed = [_check_name(words, record) for record in latest.values() if not record.holds]
    if position.verified:
        listed = words("separator").join(held) or "…"
        more = position.verified - len(held)
        verified = words("status.verified", names=words("and_more", names=listed, count=more) if more > 0 else listed)
    else:
        verified = words("status.nothing_verified_yet" if status.state.live else "status.nothing_verified")
    return [verified, words("status.check_failed", names=words.listing(failed, 0)) if failed else ""]


def _check_name(words: Words, record: EvidenceRecord) -> str:
    return exit_line(words, record) or clip(call_name(words, record.name), 60)


def _proof(words: Words, record: EvidenceRecord) -> str:
    if record.value is True or exit_line(words, record):
        return _check_name(words, record)
    return words("in_brackets", name=call_name(words, record.name), detail=finding(words, record.value, 80))


def _batch(words: Words, batch: BatchStatus) -> str:
    counts = {kind: getattr(batch, kind) for kind in ("done", "failed", "unknown", "begun", "untouched")}
    parts = [
        words(f"batch.{kind}", number=f"{count:,}", keys=words.names(batch.failed_keys, batch.failed))
        for kind, count in counts.items()
        if count or kind == "done"
    ]
    tally = words("separator").join(parts)
    line = words("batch.line", name=call_name(words, batch.name), total=f"{batch.total:,}", counts=tally)
    if batch.landed and not batch.done:
        return words("batch.landed", line=line, landed=words("effect.landed", count=batch.landed))
    return line


def _counts(words: Words, done: float, total: float) -> str:
    done_text, total_text = (f"{number:,.2f}".rstrip("0").rstrip(".") for number in (done, total))
    return words("status.progress", done=done_text, total=total_text)


def _latest(words: Words, status: Status) -> list[str]:
    lines = [words("status.recent")]
    for event in status.events:
        is_given_above = status.reason is not None and event.detail.get("cause") == status.reason.cause
        line = event_line(for_run(words, status), event, 80, with_cause=not is_given_above)
        line = words("status.since_fixed", event=line) if event.since_fixed else line
        lines.append(words("status.event", ago=words.ago(event.at), event=line))
    return lines


def current_line(words: Words, run: Summary, *, timed: bool) -> str:
    def describe(call: CurrentCall) -> str:
        name = words("agent.model_call") if call.kind is CallKind.TURN else call_name(for_run(words, run), call.name)
        name = words("status.attempt", name=name, attempt=call.attempt) if call.attempt > 1 else name
        return words("status.step_for", name=name, duration=words.since(call.since)) if timed else name

    steps = tallied(Counter(describe(call) for call in run.current))
    if not steps:
        return ""
    listed = words("separator").join(steps[:SHOWN_STEPS])
    return words("status.now", steps=listed + ("…" if len(steps) > SHOWN_STEPS else ""))


def _wait_lines(words: Words, run: Summary, *, timed: bool) -> list[str]:
    lines = [wait_line(words, run, wait, timed=timed) for wait in run.waiting_for[:SHOWN_WAITS]]
    more = run.waits - SHOWN_WAITS
    return lines + [words("status.more_waits", count=more, run=run.id)] * (bool(lines) and more > 0)


def _is_in_doubt_unsaid(run: Summary) -> bool:
    """Whether a halted run has an action of unknown outcome that the line about its cause does not mention."""
    is_the_cause = run.reason and run.reason.cause is Cause.OUTCOME_UNKNOWN and run.state is not State.HELD
    return bool(run.in_doubt) and run.state in _HALTED and not is_the_cause


def wait_line(words: Words, run: Summary, wait: Wait, *, timed: bool) -> str:
    if wait.review:
        lines = [*reviews.awaited(words, wait.review, run, named=True), reviews.edit_line(words, wait.review)]
        if timed and wait.until is not None and wait.until > words.now:
            lines.append(words("question.expires", duration=words.duration(wait.until - words.now)))
        return "\n".join(filter(None, lines))
    if wait.kind == "resource":
        return resources.queueing(words, wait, timed=timed)
    if wait.question:
        who = reviews.asked_of(words, [wait.question.by], run.requester)
        line = words("wait.input", who=who, question=clip(wait.question.text, 150))
    elif wait.key:
        line = words("wait.event", **awaited_event(words, wait))
    elif any(effect.name == wait.name for effect in run.unsettled):
        line = words("wait.settling", name=call_name(words, wait.name))
    else:
        line = words("wait.polling" if wait.polling else f"wait.{wait.kind}", name=call_name(words, wait.name))
    if timed and wait.until is not None and wait.until > words.now and not wait.polling:
        return words("wait.left", wait=line, duration=words.duration(wait.until - words.now))
    return line


def awaited_event(words: Words, wait: Wait) -> dict[str, str]:
    return {"name": call_name(words, wait.name), "event_key": clip(wait.key or "", 60)}


def kept_signals(words: Words, status: Status) -> str:
    return words("status.kept_signals", names=words.names(status.kept_signals)) if status.kept_signals else ""


def in_brief(words: Words, run: Summary) -> str:
    doubt, landed = doubt_line(words, run) * _is_in_doubt_unsaid(run), landed_line(words, run) * (run.state in _HALTED)
    return joined(" · ", [doubt, _gist(words, run), landed])


def _gist(words: Words, run: Summary) -> str:
    if run.state is State.HELD:
        return in_whose_hands(words, run)
    if run.reason:
        return clip(first_line(cause(words, run)), 80)
    if run.state is State.WAITING and run.waiting_for:
        wait = run.waiting_for[0]
        if review := wait.review:
            who = reviews.asked_of(words, review.roles, run.requester, [*review.barred, *review.approvers])
            return words("wait.review_by", who=who, **reviews.name_of(for_run(words, run), review))
        return clip(wait.question.text if wait.question else wait_line(words, run, wait, timed=True), 80)
    if not run.state.live:
        return ""
    if run.undo:
        return joined(" · ", [current_line(words, run, timed=False), landed_line(words, run)])
    position = run.position
    counts = words("status.planned", done=position.planned_done, count=position.planned) if position.planned else ""
    if run.batches and run.batches[-1].untouched:
        counts = _counts(words, run.batches[-1].done, run.batches[-1].total)
    elif position.progress and position.progress.total:
        counts = _counts(words, position.progress.done, position.progress.total)
    return " · ".join(filter(None, [agents.turn(words, run), current_line(words, run, timed=False), counts]))
