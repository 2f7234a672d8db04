"""Picks among the runs that fit an inquiry's words, by the kind of question and by what was just spoken of."""

from collections.abc import Callable
from functools import cache

from handrail.bot.conversation.inquiries.subject import Subject
from handrail.bot.conversation.target import current, just_discussed
from handrail.bot.intents.inquiry import Cue, Kind
from handrail.runtime.status import open_waits
from handrail.storage.records.calls import CallKind
from handrail.storage.records.runs import Cause, RunRecord, State
from handrail.storage.tables import runs
from handrail.storage.transaction import Tx

Test = Callable[[RunRecord], object]

_MOVING = (State.QUEUED, State.RUNNING)
_TROUBLED = (State.FAILED, State.BLOCKED, State.HELD)


def narrow(tx: Tx, subject: Subject, kind: Kind) -> list[RunRecord]:
    """Each test keeps the runs that pass it, unless none does. Several are left only if each may be meant."""
    turn, cues, period = subject.turn, subject.inquiry.cues, subject.period
    topic = just_discussed(tx, turn)
    chosen = [*subject.runs, topic] if topic and not subject.is_named and topic not in subject.runs else subject.runs

    @cache
    def waits_of(run_id: int) -> set[CallKind]:
        return {call.kind for call in open_waits(tx, next(run for run in chosen if run.id == run_id), 5)}

    def waits_for(*kinds: CallKind) -> Test:
        return lambda run: not waits_of(run.id).isdisjoint(kinds)

    spoken_of: list[Test] = [lambda run: run in turn.thread.runs, lambda run: topic and run.id == topic.id]
    described = [test for cue, test in _described_by().items() if cue in cues][:1]
    # "Did it fail?" is about the run just spoken of, whatever its state. "Why did it fail?" is about one that did.
    is_about_its_state = kind in (Kind.HAPPENED, Kind.STATUS) or kind.is_request
    tests: list[Test] = [
        lambda run: period and run.state_since >= period.since and run.created_at < (period.until or turn.words.now),
        lambda run: Cue.MINE in cues and run.requester == turn.incoming.sender,
        lambda run: Cue.PREVIOUS in cues and not run.state.live,
        *(spoken_of + described if is_about_its_state else described + spoken_of),
        lambda run: subject.is_named and topic and run.task == topic.task,
        *_likely_for(tx, subject, kind, waits_for),
    ]
    for test in tests:
        chosen = [run for run in chosen if test(run)] or chosen
    if len(subject.runs) > 1 and not subject.matches and subject.is_named:
        return subject.runs  # Each was named by its id.
    one_each = list({run.goal: run for run in reversed(chosen)}.values())[::-1]
    live = [run for run in chosen if run.state.live]
    return live or (current(turn, one_each) if subject.is_named else []) or chosen[:1]


def _described_by() -> dict[Cue, Test]:
    return {
        Cue.IN_DOUBT: _is_in_doubt,
        Cue.FAILED: _in(State.FAILED),
        Cue.STOPPED: _in(State.STOPPED, State.STOPPING),
        Cue.STUCK: _in(State.BLOCKED, State.HELD, State.WAITING),
    }


def _likely_for(tx: Tx, subject: Subject, kind: Kind, waits_for: Callable[..., Test]) -> list[Test]:
    cues = subject.inquiry.cues
    match kind:
        case Kind.ETA | Kind.FOLLOW | Kind.STOP:
            return [lambda run: run.state.live, *[_in(*_MOVING), waits_for(CallKind.SLEEP)] * (kind is not Kind.STOP)]
        case Kind.WHY | Kind.ADVICE | Kind.RETRY_SAFETY:
            return [lambda run: not run.state.final, _in(*_TROUBLED, State.STOPPED), _in(*_TROUBLED)]
        case Kind.AWAITED if Cue.APPROVAL not in cues:
            return [waits_for(CallKind.REVIEW, CallKind.ASK), _in(State.WAITING, State.BLOCKED, State.HELD)]
        case Kind.AWAITED | Kind.REMIND:
            return [waits_for(CallKind.REVIEW), waits_for(CallKind.ASK), _in(State.WAITING, State.BLOCKED, State.HELD)]
        case Kind.APPROVE:
            return [waits_for(CallKind.REVIEW)]
        case Kind.APPROVER:
            return [lambda run: runs.contents_of(tx, run.id).reviews, lambda run: not waits_for(CallKind.REVIEW)(run)]
        case Kind.STOPPER:
            return [_in(State.STOPPED, State.STOPPING, State.CLOSED, State.HELD)]
        case Kind.RESULT:
            return [_in(State.COMPLETED)]
        case Kind.WHEN | Kind.DURATION if Cue.WAITING in cues:
            return [_in(State.WAITING)]
        case Kind.WHEN | Kind.DURATION if Cue.SO_FAR in cues:
            return [lambda run: run.state.live, _in(State.RUNNING)]
        case Kind.WHEN | Kind.DURATION if Cue.BEGAN not in cues:
            return [_in(State.COMPLETED)]
        case Kind.RESOLVE:
            return [_is_in_doubt]
        case Kind.AGAIN:
            return [lambda run: run.state not in (*_MOVING, State.WAITING), _in(State.FAILED, State.STOPPED)]
        case Kind.HAPPENED if Cue.RUNNING in cues:
            return [_in(*_MOVING)]
        case Kind.HAPPENED if Cue.LANDED in cues and not subject.is_named:
            return [_is_in_doubt]
    return []


def _in(*states: State) -> Test:
    return lambda run: run.state in states


def _is_in_doubt(run: RunRecord) -> bool:
    return bool(run.reason and run.reason.cause is Cause.OUTCOME_UNKNOWN)
