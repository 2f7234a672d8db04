import pytest

from tests.chaos import judge
from tests.chaos.sites import OneMachine
from tests.chaos.trial import run_trial

pytestmark = [pytest.mark.slow, pytest.mark.timeout(400)]


async def test_a_short_trial_finds_no_violation(tmp_path):
    findings = await run_trial(OneMachine(tmp_path), crashes=40, seed=1)
    assert not findings.violations, str(findings)
    assert findings.payments > 30


@pytest.mark.parametrize(("sabotage", "kind"), [("look-up", judge.TWICE), ("store-before-acknowledge", judge.LOST)])
async def test_it_finds_them_once_a_safeguard_is_taken_out(tmp_path, sabotage, kind):
    findings = await run_trial(OneMachine(tmp_path, sabotage), crashes=25, seed=1, patience=20)
    assert kind in {kind for kind, _, _ in findings.violations}, str(findings)
