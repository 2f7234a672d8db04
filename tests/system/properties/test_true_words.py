"""After any order of crashes, stops, resolves, closes and forks, all that is said of an action is true.

The search takes the same settings as the one in `test_any_order`.
"""

from contextlib import nullcontext

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import initialize, invariant, rule

from handrail.bot.wording.catalogue import Words
from tests.system.properties import surfaces
from tests.system.properties.model import OPERATORS, REQUESTER, REVIEWERS
from tests.system.properties.shop import ACTIONS, FAULTS
from tests.system.properties.statements import (
    Record,
    false_claims,
    false_verdicts,
    left_out_of_account,
    left_out_of_entry,
)
from tests.system.properties.test_any_order import AnyOrder, search, unfinished

READER = OPERATORS[0]
OUTCOMES = ["done", "not-done", "skip"]
MOVES = [*OUTCOMES, "stop", "takeover", "advice", "fork"] * 2 + [
    "close",
    "crash",
    "reassign",
    "fork anew",
    "fork at pay",
]

moves = st.lists(st.sampled_from(MOVES), min_size=2, max_size=4)
mishaps = st.lists(st.sampled_from(["none", "answer lost", *FAULTS]), min_size=3, max_size=5)


class TrueWords(AnyOrder):
    """Here people also skip, give up, and attest what is not so. So a run need not complete."""

    @initialize(faults=mishaps, reads=st.sampled_from(["look-up down", "up"]), moves=moves)
    def start(self, faults, head_start=1, reads="up", moves=()):
        self.said, self.undone_at_a_fork, self.is_misled = set(), set(), False
        super().start(faults, 0)
        self.shop.set_reads(reads)
        self.steer(["advice"] * head_start + list(moves))

    @rule(moves=moves)
    def steer(self, moves):
        """Several at once, or the other rules would crowd them out."""
        for move in moves:
            self.check()
            self.move(move)
            self.settle()

    @unfinished
    @rule()
    def refuse(self):
        """Only a rejection. With one amount for the order, a name stands for one action."""
        super().refuse(REVIEWERS[0], 0, "reject")

    def move(self, move):
        if move in OUTCOMES:  # without looking at the shop
            for action in self.status.unsettled[:1]:
                self.send_resolve(self.decider(), action.key, move)
        elif move.startswith("fork"):
            self.send_fork({"fork": None, "fork anew": ""}.get(move, move.removeprefix("fork at ")))
        elif self.status.state.final:
            return
        elif move == "advice":
            self.take_way_out(0)
        elif move == "close":
            self.send_close(self.decider())
        elif move == "reassign":
            self.assign(self.decider(), to=READER if self.status.owner != READER else OPERATORS[1])
        elif move == "crash":
            self.reboot(cleanly=False)
        else:
            self.send_halt(move, REQUESTER)

    @invariant()
    def check(self):
        shop = self.shop
        record = Record(
            received=set(shop.received),
            landed=shop.landed,
            doubled=shop.doubled,
            has=set(shop.done),
            unanswered=shop.unanswered,
            undone_at_a_fork=self.undone_at_a_fork,
            said=self.said,
            under_way={write.name for write in shop.pending},
            denied=shop.denied,
        )
        words, state = Words("en", self.clock.now(), READER, self.staff), self.status.state
        for limits in (nullcontext, surfaces.lists_cut_short):
            with limits():
                accounts = self.process.peek(lambda tx: surfaces.accounts(tx, words, self.run))
                answers = self.process.peek(lambda tx: surfaces.short_answers(tx, words, self.run))
            for surface, text in accounts.items():
                self.judge(surface, text, *false_claims(record, text, READER), *left_out_of_account(record, text))
            for question, text in answers.items():
                self.judge(
                    question, text, *false_claims(record, text, READER), *false_verdicts(record, question, text, state)
                )
        for surface, text in self.process.peek(lambda tx: surfaces.entries(tx, words, self.run)).items():
            self.judge(surface, text, *false_claims(record, text, READER), *left_out_of_entry(record, text, state))

    def judge(self, surface, text, *faults):
        assert not faults, "\n".join([*(f"{surface}: {fault}" for fault in faults), "", text])

    def finish(self): ...

    def decider(self):
        return self.status.owner or self.status.releaser or OPERATORS[1]

    def send_close(self, person):
        model = self.model
        if self.accepts("close", person):
            model.steer(person)
            model.guard = model.owner or model.guard  # a fork must wait for their word
            model.stopped, model.held, model.owner = False, False, None

    def send_fork(self, to):
        if self.accepts("fork", REQUESTER, to):
            self.status = self.read_status()
            self.check()  # the parent, before the fork has done anything
            self.run, self.model.stopped = self.result, False
            self.undone_at_a_fork |= set(ACTIONS) - set(self.shop.done)

    def send_resolve(self, person, action, outcome):
        name = self.action(action).name
        is_wrong = outcome not in self.true_outcomes(name)
        if accepted := super().send_resolve(person, action, outcome):
            self.said.add((name, outcome, person))
            self.shop.unanswered.discard(name)
            self.shop.denied.discard(name)
            if outcome == "not-done" and name in self.shop.done:
                self.shop.denied.add(name)
            self.is_misled |= is_wrong
        return accepted

    def shop_complains(self, complaint):
        if not self.is_misled:  # or a second write is the fault of whoever said that the first had not landed
            super().shop_complains(complaint)


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_all_that_is_said_of_an_action_is_true(empty_database, caplog):
    search(lambda: TrueWords(empty_database), caplog, steps=12)


# Short paths, for the usual suite.

PAY_IN_DOUBT, PAY_LOST = ["none", "answer lost"], ["none", "request lost"]


@pytest.mark.parametrize(
    ("faults", "moves"),
    [
        (["answer lost"], "stop, not-done, takeover, close"),
        (["refused"], "stop, takeover"),
        (["none", "slow"], "crash, stop, takeover"),
        (PAY_IN_DOUBT, "stop, takeover, done, close, fork anew"),
        (PAY_IN_DOUBT, "takeover, skip, close"),
        (PAY_IN_DOUBT, "close, not-done"),
        (PAY_LOST, "takeover, not-done, advice, takeover"),
        (["none", "none", "answer lost"], "stop, takeover, close, done"),
        (PAY_IN_DOUBT, "done, fork at pay, stop"),
        (["answer lost"], "takeover, not-done, close, fork anew"),
        (["answer lost"], "takeover, not-done, close, fork, advice, takeover, reassign"),
        (PAY_LOST, "skip"),
        (PAY_LOST, "done, takeover"),
        (PAY_IN_DOUBT, "takeover, not-done, reassign"),
        (["answer lost", "refused"], "not-done, stop"),
        (["answer lost"], "stop, not-done"),
        (["none", "none", "request lost"], "done"),
        (["request lost"], "done"),
        (["answer lost", "answer lost"], "not-done, stop, not-done, close"),
    ],
)
@pytest.mark.slow
def test_along_one_path(empty_database, faults, moves):
    machine = TrueWords(empty_database)
    try:
        machine.start(faults, reads="look-up down", moves=moves.split(", "))
        machine.check()
    finally:
        machine.clean_up()
