"""States change in one place, and an action's only along its table."""

import ast
import re

import pytest

from handrail.runtime.state import actions as action_state
from handrail.storage.records.actions import ActionRecord, ActionState
from tests.support import ROOT

SETS_A_STATE = re.compile(
    r"runs\.change_state\("
    r"|\bruns\.update\w*\(.*\b(reason|stop|hold)="
    r"|\b(actions|reviews)\.(add|save|update|remove|copy_run)\("
    r"|\b_?(action|review|run)\.state\b[^=()]* = "
    r"|\.state\b[^=()]* = .*\b(ActionState|ReviewState|State)\."
)


def action_in(state):
    return ActionRecord(1, "key", "pay", 0, "digest", "", "code", state, at=0)


@pytest.mark.parametrize("state", sorted(set(ActionState) - {ActionState.DONE}))
def test_a_done_action_stays_done(state):
    action = action_in(ActionState.DONE)
    with pytest.raises(ValueError, match=f"cannot go from done to {state}"):
        action_state.mark(action, state)
    assert action.state is ActionState.DONE


@pytest.mark.parametrize("state", [ActionState.FAILED, ActionState.SKIPPED])
def test_an_action_that_has_an_outcome_is_not_sent_again(state):
    action = action_in(state)
    with pytest.raises(ValueError, match="to sending"):
        action_state.mark_sending(action, None, 0)
    assert action.attempts == 0


def changes_of_state(folder):
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Assign | ast.Call) and SETS_A_STATE.search(ast.unparse(node)):
                yield path.relative_to(ROOT).parent.as_posix()


@pytest.mark.slow
def test_only_the_state_package_writes_an_action_a_review_or_the_state_of_a_run():
    assert {*changes_of_state("runtime"), *changes_of_state("bot")} == {"runtime/state"}
