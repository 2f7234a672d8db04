"""Works out a run's position from its calls. Replay rebuilds it, so only the bounded result is stored."""

from collections import Counter, OrderedDict, defaultdict
from collections.abc import Sequence
from itertools import chain, islice
from typing import Any

from pydantic_core import to_json

from handrail.runtime.base.names import without_items
from handrail.runtime.estimates.stopwatch import Stopwatch
from handrail.runtime.state.cleanup import CallKey
from handrail.storage.records.calls import ASIDES, CallKind, CallRecord, CallState
from handrail.storage.records.runs import Batch, CommandOutput, Position, Progress, Thinking

NAMES_KEPT = 5
BATCHES_KEPT = OUTPUTS_KEPT = 3


class PositionTracker:
    def __init__(self, carried: Position, stopwatch: Stopwatch) -> None:
        self.stopwatch = stopwatch
        self.planned = 0
        self.watching: dict[str, Any] = {}
        self.agent: Thinking | None = None
        self.answers: set[str] = set()
        """The digests of the texts that its agents have ended with."""
        self.output: dict[CallKey, CommandOutput] = {}
        """What the running commands have printed. The one that printed last comes last."""
        self.heard = carried.heard
        self._left: OrderedDict[tuple[str, int], None] = OrderedDict()
        """The planned steps still to do: each a name, and how many calls of that name must succeed to tick it off."""
        self._expected: dict[str, int] = {}
        self._repeating: dict[str, None] = {}
        """Planned names that are being called more often than planned, as in a loop, and so are not done yet."""
        self._succeeded: dict[str, int] = defaultdict(int)  # a `Counter` takes three times as long to add to
        self._open: dict[str, int] = defaultdict(int)
        self._steps_done, self._verified, self._unverified = carried.steps_done, carried.verified, carried.unverified
        self._unverified_latest = dict(carried.unverified_latest)
        self._acted_since_evidence = carried.acted_since_evidence
        self._last_action = 0
        """The sequence number of the latest action that ended."""
        self._batches: list[Batch] = []
        self._progress: Progress | None = None
        self._progress_of: CallKey | None = None

    @property
    def planned_done(self) -> int:
        return self.planned - len(self._left) - len(self._repeating)

    def plan(self, names: Sequence[str]) -> None:
        """A later plan replaces what was left of the one before. The first may include steps already done."""
        counts = Counter(self._succeeded) if self.planned else Counter[str]()
        self.planned += len(names) - len(self._left)
        self._left.clear()
        self._repeating.clear()
        for name in names:
            counts[name] += 1
            if counts[name] > self._succeeded[name]:
                self._left[name, counts[name]] = None
        self._expected = {name: counts[name] for name in names}
        self.stopwatch.plan(name for name, _ in self._left)

    def report(self, progress: Progress, inside: CallKey | None) -> None:
        self._progress, self._progress_of = progress, inside
        self.stopwatch.report(progress, inside)

    def progress_of(self, call: CallKey) -> Progress | None:
        return self._progress if self._progress_of == call else None

    def started(self, call: CallRecord) -> None:
        self._open[call.name] += 1
        if self._expected:
            self._follow_plan(call.name, moves_on=call.kind not in ASIDES)

    def ended(self, call: CallRecord) -> None:
        """Notes that a call has an outcome, or that the task has given it up."""
        is_done, notes = call.state is CallState.DONE, call.detail or {}
        self._close_one(call.name, succeeded=is_done)
        if not is_done or notes.get("skipped"):
            if call.kind is CallKind.ACT and call.state is CallState.FAILED:  # it may have done part of its work
                self._acted_since_evidence, self._last_action = True, call.sequence or 0
            return
        if (call.name, call.occurrence) == self._progress_of:
            self._progress = None
        if call.kind is CallKind.STEP and not notes:
            return self._count_step(without_items(call.name))
        if call.kind is CallKind.MESSAGES:
            self.heard = max(self.heard or 0, notes["heard"])
        if call.kind is CallKind.TURN:
            self.agent = Thinking(**notes)
        follows_actions = call.asked_after >= self._last_action
        if notes.get("attested"):  # the status lists it with the actions, under the person's name
            self._steps_done += 1
        elif call.kind in (CallKind.STEP, CallKind.ACT):
            self._count_step(without_items(call.name))
        if call.kind is CallKind.ACT:
            self._acted_since_evidence, self._last_action, follows_actions = True, call.sequence or 0, True
            for batch in self._batches[::-1]:
                if call.name.startswith(f"{batch.name}["):
                    batch.landed += 1
                    break
        if call.kind is CallKind.VERIFY or notes.get("evidence"):
            self._verified += 1
            if follows_actions:  # a check that began before an action ended says nothing about it
                self._acted_since_evidence, self._unverified = False, 0
                self._unverified_latest.clear()

    def batch_started(self, batch: Batch) -> None:
        self._open[batch.name] += 1
        self._follow_plan(batch.name, moves_on=True)
        self.stopwatch.batch_began(batch)
        if "]/" not in batch.name:  # a batch inside an item counts as part of that item
            self._batches = [*self._batches, batch][-BATCHES_KEPT:]

    def batch_ended(self, batch: Batch, *, succeeded: bool) -> None:
        self._close_one(batch.name, succeeded=succeeded)
        self.stopwatch.drop_pace("batch", batch.name)

    def leave_loops(self) -> None:
        """Counts repeating steps as done unless one is open, since the task has gone on to something else."""
        if self._repeating:
            self._repeating = {name: None for name in self._repeating if self._open[name]}

    def position_json(self) -> str:
        """Returns a `Position` as JSON. Building the model at each step would cost more than the rest of the write."""
        position: dict[str, Any] = {
            "steps_done": self._steps_done,
            "unverified": self._unverified,
            "unverified_latest": self._unverified_latest,
            "verified": self._verified,
            "acted_since_evidence": self._acted_since_evidence,
        }
        if self._progress or self._batches or self.agent or self.heard is not None:
            position |= {"progress": self._progress, "batches": self._batches, "agent": self.agent, "heard": self.heard}
        if self.planned:
            upcoming = list(islice(chain(self._repeating, (name for name, _ in self._left)), NAMES_KEPT))
            position |= {"planned": self.planned, "planned_done": self.planned_done, "planned_next": upcoming}
            if ticked := {name: self._succeeded[name] for name in upcoming if self._succeeded[name]}:
                position["planned_ticked"] = ticked
        if self.watching:
            position["watching"] = dict(islice(self.watching.items(), NAMES_KEPT))
        if self.output:
            position["output"] = self._latest_output()
        return to_json(position).decode()

    def json_with_output(self, position: Position) -> str:
        return to_json(position.model_dump() | {"output": self._latest_output()}).decode()

    def _latest_output(self) -> list[CommandOutput]:
        return [*self.output.values()][-OUTPUTS_KEPT:]

    def _follow_plan(self, name: str, *, moves_on: bool) -> None:
        if moves_on:
            self.leave_loops()
        self._note_repeat(name)

    def _close_one(self, name: str, *, succeeded: bool) -> None:
        if self._open[name]:  # an action that the task gave up still ends
            self._open[name] -= 1
        if succeeded:
            self._succeeded[name] += 1
        if succeeded and self._expected:
            if (planned := (name, self._succeeded[name])) in self._left:
                del self._left[planned]
                self.stopwatch.tick(name)
            self._note_repeat(name)

    def _count_step(self, name: str) -> None:
        self._steps_done += 1
        self._unverified += 1
        self._unverified_latest[name] = self._unverified_latest.pop(name, 0) + 1
        if len(self._unverified_latest) > NAMES_KEPT:
            del self._unverified_latest[next(iter(self._unverified_latest))]

    def _note_repeat(self, name: str) -> None:
        expected = self._expected.get(name)
        if expected and expected <= self._succeeded[name] and expected < self._succeeded[name] + self._open[name]:
            self._repeating[name] = None
