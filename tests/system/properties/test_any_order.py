"""Stop, approve, claim, resume, crash and time, in any order.

The search is the same on every run. For a longer one, with another seed:

    PROPERTY_EXAMPLES=5000 PROPERTY_SEED=7 pytest tests/system/properties --timeout 0
"""

import json
import logging
import os
import re
import shutil
import sys
from collections import Counter
from contextlib import suppress
from itertools import count

import pytest
from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from handrail.bot.access.people import People
from handrail.bot.wording.catalogue import Words
from handrail.bot.wording.status import answer
from handrail.runtime.app import tasks_of
from handrail.runtime.errors import RequestRefused
from handrail.runtime.ids import run_number
from handrail.runtime.state.takeovers import TakeoverPolicy
from handrail.runtime.status import find_run, status_of
from handrail.storage.tables import reviews
from tests.system.properties.model import OPERATORS, QUORUM, REQUESTER, REVIEWERS, STRANGER, TOKEN, Model, Version
from tests.system.properties.process import Clock, Died, Process
from tests.system.properties.shop import ACTIONS, FAULTS, READS, Shop, refunds

EXAMPLES = int(os.environ.get("PROPERTY_EXAMPLES", 70))
SEED = int(os.environ.get("PROPERTY_SEED", 1))
STEPS = 40
LONGEST_WAY_OUT = 30
POLICY = TakeoverPolicy(after=1800)
IN_DOUBT = ("sending", "unknown")
NO_WAY_OUT = ("status", "history", "evidence", "stop", "takeover", "release", "close")
"""These buttons only show the run, halt it, pass it on or give it up."""

operators = st.sampled_from(OPERATORS)
steerers = st.sampled_from([*OPERATORS, *OPERATORS, REQUESTER, STRANGER])
deciders = st.sampled_from([*REVIEWERS, *REVIEWERS, REQUESTER, STRANGER, TOKEN])
faults = st.lists(st.sampled_from(FAULTS), max_size=5)
ages = st.sampled_from([0, 0, 1, 2])  # of a version: 0 is the latest
durations = st.sampled_from([1, 10, 31, 61, 1801, 3600])  # past a backoff, settle, grace, timeout, takeover and expiry


class Staff(People):
    def __init__(self):
        # The requester and the token hold the role, so that only the rules against them keep them out.
        super().__init__({"reviewer": [*REVIEWERS, REQUESTER, TOKEN], "operator": OPERATORS, "member": [STRANGER]})
        self.suspended = set()

    def holds(self, person, role):
        return not (role == "reviewer" and person in self.suspended) and super().holds(person, role)


class Errors(logging.Handler):
    """The runtime survives its own bugs by logging them."""

    def __init__(self, complain):
        super().__init__(logging.ERROR)
        self._complain = complain

    def emit(self, record):
        self._complain(self.format(record))


def when(condition):
    return precondition(lambda self: not self.status.state.final and condition(self))


unfinished = when(lambda self: True)
while_held = when(lambda self: self.model.held)


class AnyOrder(RuleBasedStateMachine):
    """Controls are sent whether or not they ought to work. The model judges those that are accepted."""

    def __init__(self, empty_database):
        super().__init__()
        self.database = shutil.copy(empty_database, empty_database.with_name("runs.db"))
        self.complaints = []
        self.errors = Errors(self.complaints.append)
        logging.getLogger("handrail").addHandler(self.errors)
        self.clock, self.staff, self.request_ids = Clock(), Staff(), count()
        self.shop = Shop(self.clock, self.shop_complains)
        self.tasks = tasks_of(refunds(self.shop))
        self.status = None
        self.boot()

    @initialize(faults=faults, head_start=st.integers(0, 2))
    def start(self, faults, head_start):
        self.staff.suspended.clear()
        self.model = Model(suspended=self.staff.suspended)
        self.shop.open_order(self.model, faults)
        self.run = self.process.call(self.process.runtime.start("refund", actor=REQUESTER))
        self.settle()
        for _ in range(head_start):
            self.follow_advice(0)

    @precondition(lambda self: self.status.state.final)
    @rule(faults=faults, head_start=st.integers(0, 2))
    def start_another(self, faults, head_start):
        self.start(faults, head_start)

    # Reviewers

    @unfinished
    @rule(person=deciders, age=ages)
    def approve(self, person, age):
        self.send_approval(person, self.version(age))
        self.settle()

    @unfinished
    @rule(person=deciders, age=ages, control=st.sampled_from(["request_changes", "request_changes", "reject"]))
    def refuse(self, person, age, control):
        version = self.version(age)
        if self.accepts(control, person, "too much", version=version.id):
            objection = self.model.objection_to_decision(version, person, self.clock.now())
            assert not objection, f"{control} was accepted {objection}"
            version.ended = "rejected" if control == "reject" else "sent back"
        self.settle()

    @unfinished
    @rule(person=deciders, age=ages, cut=st.sampled_from([0, 10, 30]), then_approves=st.booleans())
    def edit(self, person, age, cut, then_approves):
        version = self.version(age)
        if self.accepts("edit", person, version.id, {"amount": version.amount - cut}):
            objection = self.model.objection_to_decision(version, person, self.clock.now())
            assert not objection, f"an edit was accepted {objection}"
            assert (self.result == version.id) == (cut == 0)
            if cut:
                version.ended = "edited"
                self.model.versions.append(Version(self.result, version.amount - cut, version.order, version.asked_at))
            if then_approves:  # before the run has seen the edit, and from the old card too
                self.send_approval(REVIEWERS[0], version)
                self.send_approval(REVIEWERS[1], self.version(0))
        self.settle()

    @unfinished
    @rule(person=st.sampled_from(REVIEWERS))
    def role_comes_or_goes(self, person):
        self.staff.suspended ^= {person}

    # The requester and the operators

    @unfinished
    @rule(person=steerers, control=st.sampled_from(["stop", "takeover"]))
    def halt(self, person, control):
        self.send_halt(control, person)
        if self.model.stopped:  # a reviewer who has not heard
            self.send_approval(REVIEWERS[-1], self.version(0))
        self.settle()

    @unfinished
    @rule(person=steerers, control=st.sampled_from(["resume", "recheck"]))
    def go_on(self, person, control):
        self.send_go_on(control, person)
        self.settle()

    @while_held
    @rule(person=steerers)
    def claim(self, person):
        self.send_claim(person)
        self.settle()

    @while_held
    @rule(person=steerers)
    def release(self, person):
        if self.accepts("release", person):
            self.model.steer(person)
            self.model.owner = None
        self.settle()

    @while_held
    @rule(person=operators, to=steerers)
    def assign(self, person, to):
        if self.accepts("assign", person, to):
            assert to in OPERATORS
            self.model.owner = to
        self.settle()

    @when(lambda self: self.model.owner)
    @rule(name=st.sampled_from(["pay", *ACTIONS]))
    def do_by_hand(self, name):
        # A careful owner: not what is done, may yet land, or they have themselves told the run to send.
        if not (
            name in self.shop.done or self.shop.may_land(name) or self.model.released.get(name) == self.model.owner
        ):
            self.shop.apply(name, None)
            self.model.unreported.add(name)

    @when(lambda self: self.status.unsettled)
    @rule(person=steerers)
    def resolve(self, person):
        action = self.status.unsettled[0]
        if outcomes := self.true_outcomes(action.name):
            self.send_resolve(person, action.key, outcomes[0])
        self.settle()

    @when(lambda self: self.model.held or self.model.guard)
    @rule(person=steerers, send_all=st.booleans())
    def hand_back(self, person, send_all):
        self.send_handback(person, send_all and not self.model.unreported)
        self.settle()

    @unfinished
    @rule(
        person=operators, settles=st.booleans(), by_hand=st.none() | st.sampled_from(ACTIONS), hands_back=st.booleans()
    )
    def operator_steps_in(self, person, settles, by_hand, hands_back):
        """The steps above in their usual order, which chance alone would seldom find."""
        self.halt(person, "takeover")
        self.assign(person, person)
        if self.model.owner:
            for rival in OPERATORS:
                self.send_claim(rival)
            if settles and self.status.unsettled:
                self.resolve(person)
            if by_hand:
                self.do_by_hand(by_hand)
            if hands_back:
                self.hand_back(person, send_all=False)

    @unfinished
    @rule(choice=st.integers(0, 2))
    def follow_advice(self, choice):
        self.take_way_out(choice)
        self.settle()

    # The world

    @unfinished
    @rule(edits=st.integers(0, 2))
    def order_moves(self, edits):
        self.shop.edits = edits

    @unfinished
    @rule(stops=st.booleans())
    def order_moves_and_moves_back(self, stops):
        """If the run has seen it meanwhile, that must not revive an approval."""
        self.shop.edits += 1
        if stops:
            self.halt(REQUESTER, "stop")
        else:
            self.follow_advice(0)
        self.shop.edits -= 1
        self.go_on(REQUESTER, "resume")

    @unfinished
    @rule(reads=st.sampled_from(READS), faults=faults)
    def shop_changes(self, reads, faults):
        self.shop.faults = list(faults)
        self.shop.set_reads(reads)
        self.settle()

    @when(lambda self: self.shop.pending)
    @rule(lands=st.booleans())
    def write_ends(self, lands):
        self.shop.end(self.shop.pending[0], lands=lands)
        self.settle()

    @rule(seconds=durations)
    def time_passes(self, seconds):
        until = self.clock.now() + seconds
        while self.clock.now() < until:
            landings = [write.lands_at for write in self.shop.pending if write.lands_at]
            self.move_clock(min([until, *self.clock.deadlines(), *landings]) - self.clock.now())
            self.settle()

    @unfinished
    @rule(cleanly=st.booleans(), down_for=st.just(0) | durations)
    def restart(self, cleanly, down_for):
        self.reboot(cleanly, down_for)
        self.settle()

    @unfinished
    @rule(
        first=st.sampled_from(["advice", "advice", "stop", "takeover"]),
        turns=st.sampled_from(range(120)),
        second=st.sampled_from(["stop", "takeover", "crash", "restart", "resume"]),
    )
    def race(self, first, turns, second):
        """The second comes so many turns of the event loop after the first: between any two commits, or within one."""
        for move in (first, second):
            if move == "advice":
                self.take_way_out(0)
            elif move in ("stop", "takeover"):
                self.send_halt(move, REQUESTER)
            elif move == "resume":
                self.send_go_on(move, REQUESTER)
            else:
                self.reboot(cleanly=move == "restart")
            self.process.turn(turns)
        self.settle()

    # What must hold whenever everything is at rest. The shop judges the writes, and `settle` raises what it found.

    @invariant()
    def check(self):
        """As one, since Hypothesis prints each invariant after every step of a failure."""
        self.stopped_means_stopped()
        self.a_write_that_may_yet_land_is_shown()
        self.there_is_one_owner()
        self.there_is_a_way_out()

    def stopped_means_stopped(self):
        status, model = self.status, self.model
        if status.state in ("stopped", "held"):
            assert not self.shop.in_flight, f"{status.state} with a write in flight"
            assert model.stopped and model.held == (status.state == "held")
        elif model.stopped:
            assert status.stopping, f"{status.state} after an acknowledged stop"

    def a_write_that_may_yet_land_is_shown(self):
        shown = {action.key for action in [*self.status.unsettled, *self.status.actions] if action.state in IN_DOUBT}
        assert {write.key for write in self.shop.pending} <= shown

    def there_is_one_owner(self):
        assert self.status.owner == self.model.owner

    def there_is_a_way_out(self):
        status = self.status
        if status.state == "completed":
            assert sorted(self.shop.done) == sorted(ACTIONS)
        elif status.state == "closed":
            assert self.model.may_be_closed(self.clock.now()), f"closed by {status.reason}"
        elif status.state == "waiting":
            assert status.waiting_for and all(wait.until > self.clock.now() for wait in status.waiting_for)
        elif status.stopping or status.state in ("queued", "running"):
            assert self.shop.is_awaited or self.clock.deadlines(), f"{status.state}, with nothing to wait for"
        else:
            assert status.state != "failed", status.reason
            assert self.advice(), f"no way out is stated:\n{self.reply()}"

    def teardown(self):
        try:
            if self.status and not sys.exception():  # or it would hide the failure that ended the example
                self.finish()
        finally:
            self.clean_up()

    def clean_up(self):
        self.process.bury()
        logging.getLogger("handrail").removeHandler(self.errors)

    def finish(self):
        """With the world in order again, the stated ways out must end the run. `close` would prove nothing."""
        self.staff.suspended.clear()
        self.shop_changes("up", [])
        while self.shop.pending:  # until then nobody can truthfully say what happened
            self.write_ends(lands=True)
        tried = Counter()
        for _ in range(LONGEST_WAY_OUT):
            self.check()
            if self.status.state.final:
                return
            offered = str(self.advice())
            self.follow_advice(tried[offered])  # if the first way has led back here, the next
            tried[offered] += 1
        raise AssertionError(f"the stated ways out lead nowhere:\n{self.reply()}")

    # Doing what the bot says

    def reader(self):
        return self.status.owner or self.status.releaser or (OPERATORS[0] if self.model.held else REQUESTER)

    def card(self):
        return answer(Words("en", self.clock.now(), self.reader(), self.staff), self.status)

    def reply(self):
        card = self.card()
        return "\n".join([*(part.text for part in card.body), *(f"[{button.label}]" for button in card.buttons)])

    def advice(self):
        """What the buttons under the status send, each as its words without the run's id, an attempt or a revision."""
        commands = (re.sub(r"@\d+", "", button.data).split() for button in self.card().buttons)
        return [[verb, *rest] for _, verb, run, *rest in commands if run == self.run and verb not in NO_WAY_OUT]

    def take_way_out(self, choice):
        status, person = self.status, self.reader()
        if status.state.final:
            return
        if status.state == "waiting" and status.waiting_for[0].review:
            version = self.version(0)
            for reviewer in sorted(set(REVIEWERS) - self.model.suspended - version.approvers):
                if len(version.approvers) < QUORUM:
                    assert self.send_approval(reviewer, version), f"an approval was refused: {self.refusal}"
        elif commands := [command for command in self.advice() if self.would_send(*command)]:
            command, reply = commands[choice % len(commands)], self.reply()
            assert self.send(person, *command), f"{person} was told:\n{reply}\nand refused: {self.refusal}"
        elif self.shop.in_flight:
            self.shop.end(self.shop.in_flight[0], lands=True)
        else:
            self.time_passes(61)

    def would_send(self, verb, *arguments):
        if verb == "resolve":
            return arguments[1] in self.true_outcomes(self.action(arguments[0]).name)
        if verb == "resume":  # beside an action with no look-up, it is the step after resolving that
            return all(action.can_settle or action.state != "unknown" for action in self.status.unsettled)
        return "send-all" not in arguments or not self.model.unreported

    def true_outcomes(self, name):
        if self.shop.may_land(name):
            return []
        return ["done", "skip"] if name in self.shop.done else ["not-done"]

    def send(self, person, verb, *arguments):
        match verb:
            case "resume" | "recheck" | "rewind":
                return self.send_go_on(verb, person)
            case "claim":
                return self.send_claim(person)
            case "handback":
                return self.send_handback(person, "send-all" in arguments)
            case "resolve":
                return self.send_resolve(person, *arguments[:2])
        raise AssertionError(f"this task should never need {verb}")

    # Controls, and what the model makes of each that is accepted

    def send_approval(self, person, version):
        if accepted := self.accepts("approve", person, version.id):
            objection = self.model.objection_to_decision(version, person, self.clock.now())
            assert not objection, f"an approval was accepted {objection}"
            version.approvers = version.approvers - self.model.suspended | {person}
        return accepted

    def send_halt(self, control, person):
        model = self.model
        if self.accepts(control, person):
            assert person != STRANGER and not model.held
            model.stopped = True
            if control == "takeover":
                model.hold()
        elif person != STRANGER and not (model.held if control == "takeover" else model.stopped):
            assert self.read_status().state.final, f"{control} was refused: {self.refusal}"

    def send_go_on(self, control, person):
        if accepted := self.accepts(control, person):
            assert not self.model.held, f"{control} moved a held run"
            self.model.steer(person)
            self.model.stopped = False
        return accepted

    def send_claim(self, person):
        if accepted := self.accepts("claim", person):
            assert self.model.held
            self.model.steer(person)
        return accepted

    def send_resolve(self, person, action, outcome):
        model, name = self.model, self.action(action).name
        if accepted := self.accepts("resolve", person, action, outcome):
            model.steer(person)
            assert model.guard in (None, person), f"{person} decided what only {model.guard} knows"
            if outcome == "not-done":
                model.released[name] = person
            model.unreported.discard(name)
        return accepted

    def send_handback(self, person, send_all):
        model = self.model
        if accepted := self.accepts("handback", person, send_all=send_all):
            model.steer(person)
            if model.held:
                model.stopped, model.held, model.owner = False, False, None
            else:
                assert send_all and person == model.guard
            model.guard = None if send_all else person
        return accepted

    def accepts(self, control, person, *args, **options):
        options |= {"actor": person, "request_id": str(next(self.request_ids))}
        while True:
            try:
                self.result = self.process.call(getattr(self.process.runtime, control)(self.run, *args, **options))
                return True
            except RequestRefused as refusal:
                self.refusal = refusal
                return False
            except Died:  # the inbox would deliver it again
                self.reboot(cleanly=False)

    # The service, and what it shows

    def shop_complains(self, complaint):
        self.complaints.append(complaint)

    def boot(self):
        self.process = Process(self.database, self.clock, self.tasks, self.staff, POLICY, self.complaints.append)
        self.shop.process = self.process

    def reboot(self, cleanly, down_for=0):
        if cleanly:
            with suppress(Died):
                self.process.shut_down()
        self.process.bury()
        self.move_clock(down_for)
        self.boot()

    def move_clock(self, seconds):
        self.clock.advance(seconds)
        for write in list(self.shop.pending):
            if write.lands_at and write.lands_at <= self.clock.now():
                self.shop.end(write, lands=True)

    def settle(self):
        while True:
            try:
                self.process.settle()
                break
            except Died:
                self.reboot(cleanly=False)
        assert not self.complaints, "\n".join(self.complaints)
        self.status = self.read_status()
        self.take_note(self.status)

    def read_status(self):
        return self.process.peek(lambda tx: status_of(tx, find_run(tx, run_number(self.run))))

    def take_note(self, status):
        """Only of what the run may do unasked: put a version to people, report a change, or call the operators."""
        model = self.model
        for review in status.reviews:
            if all(review.id != version.id for version in model.versions):
                content = json.loads(self.process.peek(lambda tx, id=review.id: reviews.content(tx, id)))
                model.versions.append(Version(review.id, content["amount"], content["version"], review.asked_at))
        shown = [*status.actions, *status.unsettled]
        model.may_have_paid |= any(action.name == "pay" and action.state != "unconfirmed" for action in shown)
        if not model.versions[-1].ended and self.shows_void(status, model.versions[-1]):
            model.versions[-1].ended = "void"
        for_operators = status.state == "held" or (status.stopping and status.stopping.for_takeover)
        if for_operators and not model.stopped:
            model.hold()

    def shows_void(self, status, version):
        if status.state in ("stopped", "held"):
            return not self.model.may_have_paid and status.observations[0].version != version.order
        return status.state == "blocked" and status.reason.cause in ("reality_changed", "approver_lost")

    def version(self, age):
        return self.model.versions[-1 - age % len(self.model.versions)]

    def action(self, typed):
        return next(action for action in self.status.unsettled if action.name == typed or action.key.startswith(typed))


def search(machine, caplog, steps=STEPS):
    caplog.set_level(logging.ERROR, "handrail")  # each lost answer is a warning, and they would bury the steps
    budget = settings(
        max_examples=EXAMPLES,
        stateful_step_count=steps,
        database=None,
        deadline=None,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(SEED)(machine), settings=budget)


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_no_write_without_approval_none_after_a_stop_and_no_run_stuck(empty_database, caplog):
    search(lambda: AnyOrder(empty_database), caplog)


# What longer searches have found, which the usual one may miss.


@pytest.fixture
def steps(empty_database):
    machine = AnyOrder(empty_database)
    yield machine
    machine.clean_up()


def test_one_owners_release_does_not_send_what_the_next_did_by_hand(steps):
    first, second = OPERATORS
    steps.start(faults=["refused"], head_start=1)
    steps.halt(first, "takeover")
    steps.resolve(first)
    steps.assign(second, to=second)
    steps.do_by_hand("reserve")
    steps.assign(first, to=first)
    steps.hand_back(first, send_all=False)
    steps.finish()


def test_a_changed_order_and_an_unknown_outcome_have_a_way_out(steps):
    steps.start(faults=["request lost"], head_start=1)
    steps.order_moves(edits=1)
    steps.halt(REQUESTER, "stop")
    steps.go_on(REQUESTER, "resume")
    steps.finish()
