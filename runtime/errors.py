"""What task code raises and catches, and what a refused request raises."""

from dataclasses import dataclass
from typing import Literal

from handrail.runtime.base.clock import Duration, to_seconds
from handrail.runtime.values.shapes import Shape


class StepFailed(Exception):
    """A step raised an error that is not temporary. It reads the same live and on replay."""

    def __init__(self, name: str, type: str, message: str) -> None:
        super().__init__(name, type, message)
        self.name = name
        self.type = type
        self.message = message
        self._occurrence = 0
        self._sort: str | None = None
        self._others: list[tuple[str, int]] = []
        """The name and occurrence of each other call that failed in the same batch."""

    def __str__(self) -> str:
        return f"step {self.name!r} failed: {self.type}: {self.message}"


class CheckFailed(StepFailed):
    """A check with `otherwise="raise"` did not hold in time. `message` is its error or, unless False, its value."""

    def __str__(self) -> str:
        return f"check {self.name!r} does not hold: {self.message}".removesuffix(": ")


class Retry(Exception):
    """Raise it in a step to ask for another attempt, if need be no sooner than `after`."""

    def __init__(self, message: str = "", *, after: Duration | None = None) -> None:
        super().__init__(message)
        self.after = None if after is None else to_seconds(after, "after")


class NotApplied(Exception):
    """Raise it in an action only when it is certain that nothing happened.

    The action is tried again, no sooner than `after`. With `retry=False` the task gets `StepFailed` instead.
    """

    def __init__(self, message: str = "", *, retry: bool = True, after: Duration | None = None) -> None:
        super().__init__(message)
        self.retry = retry
        self.after = None if after is None else to_seconds(after, "after")


class ReportedFailure(Exception):
    """A command or tool ran to its end, and said that it had failed. It may have done part of its work."""


class Expired(Exception):
    """A wait ran out of time. If it escapes the task, the run is closed."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.name = name
        self._occurrence = 0
        self._kind = ""


class Rejected(Exception):
    """A reviewer said no. If it escapes the task, the run is closed."""

    def __init__(self, name: str, by: str, comment: str) -> None:
        super().__init__(name, by, comment)
        self.name = name
        self.by = by
        self.comment = comment
        self._occurrence = 0

    def __str__(self) -> str:
        return f"{self.by} did not approve {self.name!r}: {self.comment}".removesuffix(": ")


class ChangesRequested(Rejected):
    """A reviewer wants another version, and `comment` says how."""


class Overtaken(Exception):
    """An agent was sent a message after it chose a tool call, so that call is not made."""


class Close(Exception):
    """Raise it in a task to end the run without success."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


class RequestRefused(Exception):
    """A start, control or look-up was refused, and changed nothing. The message names the cause and the fix."""


class UnknownTask(RequestRefused):
    def __init__(self, name: str, known: list[str]) -> None:
        super().__init__(f"There is no task named {name!r}. The tasks are: {', '.join(known) or 'none'}.")
        self.name = name
        self.known = known


class UnknownPerson(RequestRefused):
    def __init__(self, person: str) -> None:
        super().__init__(f"{person} is not listed, so nothing can be run for them. An operator can grant them a role.")
        self.person = person


class UnknownRun(RequestRefused):
    def __init__(self, run: str) -> None:
        super().__init__(f"There is no run {run}. `handrail runs` lists them, with ids such as R42.")
        self.run = run


class HiddenRun(UnknownRun):
    """The run exists, but the caller may not see it. They are told the same as of one that does not exist."""


@dataclass(frozen=True)
class Problem:
    kind: Literal["missing", "unknown", "invalid"]
    name: str
    shape: Shape | None = None
    given: str = ""
    detail: str = ""


class InvalidInput(RequestRefused):
    def __init__(self, task: str, problems: list[Problem], usage: str) -> None:
        super().__init__(f"Cannot start {task}: {_causes(problems)}. It takes: {usage}")
        self.task = task
        self.problems = problems
        self.usage = usage


class InvalidEdit(RequestRefused):
    def __init__(self, run: str, problems: list[Problem], editable: list[str]) -> None:
        super().__init__(
            f"Cannot edit the review of {run}: {_causes(problems)}. Its editable fields are: {', '.join(editable)}."
        )
        self.problems = problems


def _causes(problems: list[Problem]) -> str:
    return "; ".join(
        f"{problem.name} is {problem.kind}" + (f" ({problem.detail})" if problem.detail else "") for problem in problems
    )


class NotAllowed(RequestRefused):
    def __init__(self, actor: str, role: str) -> None:
        super().__init__(f"{actor} may not do that: it needs the role {role!r}.")
        self.role = role


_REFUSALS = {
    "running": "{run} is running. Ask again once it waits, blocks or fails.",
    "final": "{run} is {state}, which is final. To do it again, start a new run.",
    "not_resumable": "{run} is {state}, and only a failed, blocked or stopped run can be resumed.",
    "must_resolve": "Only a person can settle {action} of {run}. Find out whether it happened, then resolve it.",
    "must_raise": "The budget of {run} is spent. Raise it, and the run goes on.",
    "bad_outcome": "An outcome is done, not-done or skip, not {outcome!r}.",
    "nothing_unknown": "{run} has no action whose outcome is unknown, so there is nothing to resolve.",
    "no_action": "{run} has no action named {action!r}. The unknown ones are: {names}.",
    "not_unknown": "{action} of {run} is {status}, not unknown, so there is nothing to resolve.",
    "which_action": "{run} has several such actions. Name one of: {names}.",
    "still_alive": "{action} of {run} is still running, and may yet take effect. Wait, or force its stop.",
    "stale": "{run} has moved on since that was offered. Look at its status again.",
    "outcome_unknown": "The outcome of {action} of {run} is unknown. Resolve it first.",
    "nothing_to_recheck": "{run} is not blocked by a watched object that changed, so there is nothing to recheck.",
    "no_step": "{run} has no call named {step!r} in this round. The latest are: {names}.",
    "already_forked": "{run} has been forked into {other}, whose actions a second fork would not know of. Fork that.",
    "duplicate": "{other} is unfinished, and is for the same thing. Finish or close it first.",
    "left_unknown": "{run} was for the same thing, and was closed with the outcome of {action} unknown. Resolve that.",
    "no_undo": "{run} has made no change that its task says how to reverse, so there is nothing to undo.",
    "undoing": "{run} is being rolled back already. If that has halted, resume it.",
    "undone": "{run} has been rolled back already.",
    "undone_in": "{run} has been rolled back in {other}, and can be only once.",
    "undo_needs_role": "A review allowed what {run} did, so only {role} or an operator may undo it.",
    "shared_actions": "{other} is unfinished, and counts on the same changes as {run}. Undo or close that one.",
    "no_limit": "{run} has no such limit to raise.",
    "not_higher": "That would not raise the limit of {run}. Give a higher one.",
    "too_long": "That must be text of at most {limit} characters.",
    "no_text": "There is no text to put on the record of {run}.",
    "no_review": "{run} has no such review open. Its status lists what it is waiting for.",
    "which_review": "{run} has several reviews open. Give the version of one: {names}.",
    "review_ended": "Version {version} of {run} can no longer be decided: it is {status}.",
    "not_a_person": "Only a person can decide a review of {run}.",
    "not_a_reviewer": "Only {role} may decide that review of {run}.",
    "own_request": "Whoever asked for {run} cannot decide its review. Pass someone else in {role} as actor=.",
    "approved_already": "That person has approved this version of {run}. It needs somebody else's approval too.",
    "no_comment": "A request for changes to {run} needs a comment that says which.",
    "not_editable": "The task does not let that review of {run} be edited. Request changes instead.",
    "no_decisions": "{run} is {state}, so its review cannot be decided until it goes on.",
    "stopping": "{run} is in the middle of stopping. Wait until it has.",
    "no_worker_process": "{run} cannot be forced: no `handrail serve` has it in a worker process that could be ended.",
    "script_not_forced": "{run} is the work of a script, which Handrail cannot end. Stop it where it runs.",
    "forced_already": "The stop of {run} is being forced already. Wait for its report.",
    "stopped_already": "{run} is stopped already.",
    "held_already": "{run} is with the operators already.",
    "with_operators": "{run} is with the operators, and only one of them can move it.",
    "hand_back_first": "{run} is with the operators. Hand it back first.",
    "needs_reply": "{run} is a guest's, and only reply writes to a guest. Nothing was sent.",
    "a_case": "{run} is only a request for a person, so it has no work to fork.",
    "guest_would_lose_it": "{run} is a guest's, who would hear nothing of a fork. Rewind it, or close it first.",
    "no_chat": "{run} began in no chat, so there is nowhere to send a reply.",
    "not_held": "{run} is {state}, and not with the operators.",
    "owned": "{owner} has {run}. To take it from them, assign it.",
    "owner_decides": "{owner} may have done that action of {run} by hand, so only they may decide it.",
    "yours_already": "{owner} has {run} already.",
    "unclaimed": "Nobody has claimed {run}, so there is no claim to release.",
    "not_an_operator": "{person} is not an operator, so {run} cannot be assigned to them.",
    "not_holding": "{run} does not hold a resource named {resource!r}.",
    "using_it": "{run} may be using {resource}. It can be freed once the run is blocked or held. Or stop the run.",
    "reported": "{run} is the work of a script, which Handrail cannot replay. Run the script again.",
    "no_budget_given": "Give the new limit of {run}: steps, turns, tokens, cost or deadline.",
}

_TO_SCRIPTS = {
    "not_reported": "{run} is the run of a task, and takes no reports.",
    "not_wrapped": "{run} was not begun by `handrail exec`, so it has no exit code. Report done or fail.",
    "not_its_reporter": "{run} was begun by another reporter, and takes only its reports.",
    "key_taken": "That key belongs to {run}, “{goal}”, which is under way. Give other work a key of its own.",
    "reporter_ended": "The script of {run} has said that it ended. To go on, report start again.",
    "reported_already": "{run} is completed, and takes no more reports. To do the work again, start with another key.",
}


class ControlRefused(RequestRefused):
    def __init__(self, code: str, run: str, **values: str) -> None:
        super().__init__((_REFUSALS | _TO_SCRIPTS)[code].format(run=run, **values))
        self.code = code
        self.values = values | {"run": run}


class TooManyOpenRuns(RequestRefused):
    def __init__(self, guest: str, limit: int, *, cases: bool, in_all: bool) -> None:
        self.code = ("open_cases" if cases else "open_runs") + "_in_all" * in_all
        whose, setting = ("Guests have", "open_runs_in_all") if in_all else (f"{guest} has", "open_runs")
        super().__init__(f"{whose} {limit:,} unfinished runs. Close one, or raise {setting} under [guests].")


class NoSuchQuestion(RequestRefused):
    def __init__(self, run: str) -> None:
        super().__init__(f"{run} is not waiting for that answer. Its status lists what it is waiting for.")
        self.run = run


class SeveralQuestions(RequestRefused):
    def __init__(self, run: str, names: list[str]) -> None:
        super().__init__(f"{run} has several open questions. Name one of: {', '.join(names)}.")
        self.run = run
        self.names = names
