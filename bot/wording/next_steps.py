"""The next step for a run that will not move by itself: buttons, and what they leave to be said."""

from functools import partial

from handrail.adapters.messages import Button
from handrail.bot.access.people import is_local
from handrail.bot.wording import budget, resources, scripts, worker_faults
from handrail.bot.wording.catalogue import Words
from handrail.bot.wording.errors import MISTAKES_IN_CODE
from handrail.bot.wording.names import call_name, for_run
from handrail.runtime.ids import SHORT_KEY
from handrail.runtime.status import Status, Summary
from handrail.runtime.task import CASE_TASK
from handrail.storage.records.actions import ActionState, Effect, SettledBy
from handrail.storage.records.runs import Cause, Reason, State

RESUMABLE = (State.FAILED, State.BLOCKED, State.STOPPED)
_HELD_UP = (State.FAILED, State.BLOCKED)
LONGEST_TYPED_NAME = 20

_OWN_ADVICE = (
    Cause.RECEIPT_UNSTORABLE,
    Cause.REALITY_CHANGED,
    Cause.ROLE_LOST,
    Cause.GUEST_BLOCKED,
    Cause.GUEST_NOT_ADMITTED,
    Cause.APPROVER_LOST,
    Cause.ARTIFACT_ALTERED,
    Cause.VERSION_CHANGED,
    Cause.INPUT_INVALID,
    Cause.DUPLICATE,
    Cause.NOT_AWAITED,
    Cause.EDIT_IGNORED,
    Cause.UNDO_UNREACHED,
)


def way_out(words: Words, run: Summary) -> list[str]:
    """Says what can be done about the run, even where its buttons would say it well enough."""
    return _lines(words, run, _advice(words, run) or _the_obvious(words, run))


def advice(words: Words, run: Summary) -> list[str]:
    """Says only what the run's buttons do not."""
    return _lines(words, run, _advice(words, run))


def _lines(words: Words, run: Summary, said: list[str]) -> list[str]:
    return list(filter(None, [*said, resources.how_to_free(words, run), *_buttons_in_words(words, run)]))


def _the_obvious(words: Words, run: Summary) -> list[str]:
    if run.state not in RESUMABLE:
        return []
    if run.reason and run.reason.cause is Cause.BUDGET_SPENT:
        return [words("next.budget")]
    return [words("next.stopped" if run.state is State.STOPPED else "status.resume")]


def _advice(words: Words, run: Summary) -> list[str]:
    reason = run.reason
    if run.state is State.HELD:
        if words.reader_operates(run.escalated_to):
            return for_operators(words, run)
        return [words("takeover.to_reach_them", run=run.id)]
    if run.reporter and (run.state in RESUMABLE or run.state is State.CLOSED):
        return scripts.way_out(words, run)
    if action := _left_in_doubt(run):
        return [words("next.closed_in_doubt", key=action.key)]
    if run.state not in RESUMABLE:
        return []
    if action := _action_in_doubt(run):
        if _is_for_someone_else(words, run):
            return [words("next.owner_is_asked", who=words.person(run.releaser or ""))]
        return _how_to_resolve(words, run, action)
    if reason is None or run.state is State.STOPPED:
        return [words("next.undo_stopped")] if run.undo else []
    if run.undo and reason.cause is Cause.REALITY_CHANGED:
        return [words("next.undo_moved")]
    if reason.cause is Cause.MODEL_REFUSED and "sort" not in reason.detail:
        return [words(f"next.model_{reason.detail['why']}")]
    if reason.cause is Cause.STILL_RUNNING:
        is_forced = run.stopping and run.stopping.forced_by
        return [] if is_forced else [words("next.force" if _may_be_forced(run) else "next.still_running", run=run.id)]
    if reason.ended_a_worker:
        return [worker_faults.fix(words, reason)]
    if reason.cause in _OWN_ADVICE:
        return [words(f"next.{reason.cause}", run=run.id)]
    if action := _may_lack_its_receipt(run):
        return [words("next.late_receipt", run=run.id, action=typed_name(run, action))]
    if (sort := reason.detail.get("sort")) and not run.undo:  # it advises a fork, which would do the work again
        return [words(f"next.{sort}", run=run.id)]
    if reason.cause is Cause.DIVERGED and reason.detail["change"] == "item":
        return [words("next.fix_the_order")]
    if reason.cause is Cause.DIVERGED:
        return [words.sentences(words("next.fix_the_code"), words("next.or_rewind"))]
    is_in_the_code = reason.cause is Cause.CRASH_LOOP or reason.detail.get("type") in MISTAKES_IN_CODE
    return [words("next.fix_the_code")] if is_in_the_code else []


def _may_be_forced(run: Summary) -> bool:
    return bool(run.stopping and not run.stopping.forced_by and run.reason and run.reason.detail.get("can_be_forced"))


def _may_lack_its_receipt(run: Summary) -> Effect | None:
    """Returns the last action if a person said that it was done, and the task then failed outside any step."""
    if not (isinstance(run, Status) and run.state is State.FAILED and run.reason and not run.reason.name):
        return None
    attested = (each for each in run.actions[-1:] if each.settled_by is SettledBy.PERSON)
    return next((each for each in attested if each.state is ActionState.DONE), None)


def _buttons_in_words(words: Words, run: Summary) -> list[str]:
    """Where there are no buttons, gives the command that each would send."""
    if words.has_buttons or not (run.state in (*RESUMABLE, State.HELD) or _left_in_doubt(run)):
        return []
    typed = {f"{each.key[:SHORT_KEY]}@{each.attempts}": typed_name(run, each) for each in run.unsettled}
    typed |= {word: words(f"typed.{word.replace('-', '_')}") for word in ("done", "not-done", "skip", "send-all")}
    lines = []
    for button in buttons(words, run):
        _, verb, *arguments = button.data.split()
        if verb not in ("status", "history"):
            command = [words(f"command.{verb}"), *(typed.get(each, each) for each in arguments if each[0] != "@")]
            lines.append(words("next.typed", label=button.label, command=" ".join(command)))
    return [words("next.in_chat"), *lines] if lines else []


def with_details(words: Words, run: Summary) -> tuple[Button, ...]:
    """Returns the run's buttons, with Details last unless one of them already leads to the whole status."""
    offered, details = buttons(words, run), words.details_button(run.id)
    return offered if any(button.data == details.data for button in offered) else (*offered, details)


def for_operators(words: Words, run: Summary) -> list[str]:
    """Gives the next step for a held run: claim it, then settle one action at a time, then hand it back or close it."""
    if not run.owner:
        return [words("next.claim", run=run.id)]
    for action in run.unsettled[:1]:
        name, key = call_name(for_run(words, run), action.name, action.arguments), f"next.held_{action.state}"
        if action.state is ActionState.UNCONFIRMED and action.attempts:
            key += "_attested" if action.actor else "_again"
        elif action.state is ActionState.UNCONFIRMED and run.forked_from:
            key += "_by_fork"
        return [words(key, name=name, who=words.person(action.actor)), *_how_to_resolve(words, run, action)]
    return [words("case.next" if run.task == CASE_TASK else "next.held", run=run.id)]


def operator_buttons(words: Words, run: Summary) -> tuple[Button, ...]:
    if not run.owner:
        return words.command_button("claim", run.id), words.command_button("history", run.id)
    settling = _resolve_buttons(words, run, run.unsettled[0]) if run.unsettled else ()
    hand_back = () if run.task == CASE_TASK else (words.command_button("handback", run.id, f"@{run.revision}"),)
    endings = (words.command_button("close", run.id), words.command_button("release", run.id))
    return *settling, *hand_back, *_undo_button(words, run), *endings


def buttons(words: Words, run: Summary) -> tuple[Button, ...]:
    if run.state is State.HELD and words.reader_operates(run.escalated_to):
        return operator_buttons(words, run)
    history = words.command_button("history", run.id)
    if action := _left_in_doubt(run):
        happened = _resolving(words, run, action, "button.happened", "done")
        return happened, _resolving(words, run, action, "button.did_not_happen", "not-done"), history
    if run.state in RESUMABLE and (run.reporter or not run.stopping):
        return *_unblocking_buttons(words, run), *_undo_button(words, run), words.command_button("takeover", run.id)
    if _may_be_forced(run):
        return words.command_button("force", run.id), words.command_button("status", run.id), history
    reviews = [words.command_button("review", wait.review.id) for wait in run.waiting_for if wait.review][:1]
    stop = [words.command_button("stop", run.id)] if run.state in (State.QUEUED, State.RUNNING, State.WAITING) else []
    return words.command_button("status" if run.state.live else "evidence", run.id), history, *reviews, *stop


def _unblocking_buttons(words: Words, run: Summary) -> tuple[Button, ...]:
    if action := _action_in_doubt(run):
        return () if _is_for_someone_else(words, run) else _resolve_buttons(words, run, action)
    history, close, reason = words.command_button("history", run.id), words.command_button("close", run.id), run.reason
    if run.reporter and not (run.reporter.keyed and run.state is State.STOPPED):
        return history, close
    if reason is None or (run.state is State.STOPPED and reason.cause is not Cause.BUDGET_SPENT):
        return words.command_button("resume", run.id), close
    match reason.cause:
        case Cause.UNDO_FAILED | Cause.REALITY_CHANGED if run.undo:
            return _reversal_buttons(words, run, reason)
        case Cause.REALITY_CHANGED:
            return words.command_button("recheck", run.id), close
        case Cause.BUDGET_SPENT:
            return words.button(budget.more_label(words, reason), "budget", run.id, budget.more(reason)), close
        case Cause.MODEL_REFUSED if reason.detail["why"] == "context":
            return words.command_button("rewind", run.id), words.command_button("resume", run.id), close
        case Cause.VERSION_CHANGED:
            return words.button(words("button.accept_version"), "resume", run.id), close
        case Cause.DIVERGED | Cause.ARTIFACT_ALTERED:
            return words.command_button("resume", run.id), words.command_button("rewind", run.id), history
        case Cause.MODEL_REFUSED if reason.detail["why"] == "request":
            return words.command_button("resume", run.id), history, words.command_button("rewind", run.id)
        case Cause.ROLE_LOST:
            return words.command_button("resume", run.id), history, words.command_button("fork", run.id)
        case Cause.DUPLICATE | Cause.GUEST_BLOCKED | Cause.GUEST_NOT_ADMITTED:
            return words.command_button("resume", run.id), history, close
    return words.command_button("resume", run.id), history


def _undo_button(words: Words, run: Summary) -> tuple[Button, ...]:
    return (words.command_button("undo", run.id),) if run.can_undo else ()


def _reversal_buttons(words: Words, run: Summary, reason: Reason) -> tuple[Button, ...]:
    def resolving(label: str, outcome: str) -> Button:
        reversal = f"{reason.detail['key'][:SHORT_KEY]}@{reason.detail['attempt']}"
        return words.button(words(label), "resolve", run.id, reversal, outcome)

    by_hand, leave = resolving("button.undid_it", "done"), resolving("button.leave_it", "skip")
    if reason.cause is Cause.UNDO_FAILED:
        return words.button(words("button.try_again"), "resume", run.id), by_hand, leave
    return resolving("button.undo_anyway", "not-done"), by_hand, leave


def _is_for_someone_else(words: Words, run: Summary) -> bool:
    """Whether someone other than the reader must release actions. At a terminal, one person plays every role."""
    return bool(run.releaser and words.reader) and words.reader != run.releaser and not is_local(words.reader)


def _left_in_doubt(run: Summary) -> Effect | None:
    return run.unsettled[0] if run.state is State.CLOSED and run.in_doubt else None


def _action_in_doubt(run: Summary) -> Effect | None:
    """Returns the action at fault or, whatever the run is blocked by, one that only a person can settle."""
    if run.stopping:
        return None
    key = run.reason.detail.get("key") if run.reason else None
    # The replay then ends before the action, so its look-up is never made.
    is_out_of_reach = run.reason and run.reason.cause in (Cause.DIVERGED, Cause.REALITY_CHANGED)
    at_fault = (effect for effect in run.unsettled if effect.key == key)
    unknown = (effect for effect in run.unsettled if effect.state is ActionState.UNKNOWN)
    stuck = (effect for effect in unknown if is_out_of_reach or not effect.can_settle)
    return next(at_fault, None) or next(stuck, None)


def _how_to_resolve(words: Words, run: Summary, action: Effect) -> list[str]:
    named = {"run": run.id, "action": typed_name(run, action)}
    if action.state is ActionState.UNCONFIRMED:
        return [words("next.pending", **named) if run.releaser or run.owner else words("next.confirm")]
    if action.alive:
        return [words("next.key", key=action.key), words("next.still_alive")]
    left = (action.ended_at or 0) - words.now
    is_stopped = run.state is State.STOPPED
    return [
        words("next.key", key=action.key),
        words("next.may_still_land", duration=words.duration(left)) if left > 0 else "",
        words("next.resolve", **named),
        words("next.look_and_go_on" if action.can_settle else "next.then_resume") if is_stopped else "",
    ]


def typed_name(run: Summary, action: Effect) -> str:
    """Returns the action's name if that is unique and easy to type, or else the start of its idempotency key."""
    is_easy = len(action.name) <= LONGEST_TYPED_NAME and not set(action.name) & set(" [@")
    is_shared = any(other.name == action.name and other.key != action.key for other in run.unsettled)
    return action.name if is_easy and not is_shared else action.key[:SHORT_KEY]


def _resolving(words: Words, run: Summary, action: Effect, label: str, outcome: str) -> Button:
    """Makes a button that resolves only this attempt, so that an old card cannot send a later one again."""
    return words.button(words(label), "resolve", run.id, f"{action.key[:SHORT_KEY]}@{action.attempts}", outcome)


def _resolve_buttons(words: Words, run: Summary, action: Effect) -> tuple[Button, ...]:
    resolving = partial(_resolving, words, run, action)
    skip = resolving("button.skip", "skip")
    if action.state is ActionState.UNCONFIRMED and (run.releaser or run.owner):
        rest = words.button(words("button.send_all"), "handback", run.id, f"@{run.revision}", "send-all")
        by_hand, send = resolving("button.by_hand", "done"), resolving("button.let_it_send", "not-done")
        return by_hand, send, skip, *([rest] if run.releaser else [])
    if action.state is ActionState.UNCONFIRMED:
        return resolving("button.send_too", "not-done"), skip
    label = words("button.look_again" if run.state in _HELD_UP else "button.resume")
    look_again = (words.button(label, "resume", run.id),) if action.can_settle and not run.owner else ()
    if action.alive:
        return *look_again, resolving("button.happened", "done")
    return *look_again, resolving("button.happened", "done"), resolving("button.send_again", "not-done"), skip
