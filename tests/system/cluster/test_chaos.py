import pytest

from tests.system.chaos.sites import Cluster
from tests.system.chaos.trial import run_trial

pytestmark = [pytest.mark.cluster, pytest.mark.timeout(600)]


async def test_a_short_trial_finds_no_violation(tmp_path, postgres, temporal):
    findings = await run_trial(Cluster(tmp_path, postgres, temporal, crashes=15), crashes=15, seed=1, patience=180)
    assert not findings.violations, str(findings)
    assert findings.payments > 30 and len(findings.relayed) > 30 and findings.reversals and findings.events
