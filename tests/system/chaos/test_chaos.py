import pytest

from tests.system.chaos import judge
from tests.system.chaos.sites import OneMachine
from tests.system.chaos.trial import run_trial

pytestmark = [pytest.mark.slow, pytest.mark.timeout(400)]


async def test_a_short_trial_finds_no_violation(tmp_path):
    findings = await run_trial(OneMachine(tmp_path), crashes=40, seed=1, paid_in_silence=10)
    assert not findings.violations, str(findings)
    assert findings.payments > 30 and len(findings.relayed) > 30 and findings.reversals and findings.events


async def test_it_finds_double_payments_once_the_look_up_is_taken_out(tmp_path):
    findings = await run_trial(OneMachine(tmp_path, "look-up"), crashes=10, seed=1, patience=40, paid_in_silence=10)
    assert judge.TWICE in {kind for kind, _, _ in findings.violations}, str(findings)


async def test_it_finds_lost_messages_once_they_are_acknowledged_before_they_are_stored(tmp_path):
    findings = await run_trial(OneMachine(tmp_path, "store-before-acknowledge"), crashes=25, seed=1, patience=20)
    assert judge.LOST in {kind for kind, _, _ in findings.violations}, str(findings)


async def test_it_finds_a_surviving_worker_once_that_is_not_tied_to_its_parent(tmp_path):
    """Every trial ends with a kill of the parent alone."""
    findings = await run_trial(OneMachine(tmp_path, "die-with-parent"), crashes=0, seed=1, patience=0)
    assert judge.OUTLIVED in {kind for kind, _, _ in findings.violations}, str(findings)
