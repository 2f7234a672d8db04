import os
import subprocess
import sys

import pytest

from tests.support import ROOT


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on memory")
@pytest.mark.slow
def test_each_limit_holds_within_a_cap_on_memory_and_cpu_time(tmp_path):
    trials = subprocess.run(
        [sys.executable, "-m", "tests.system.fuzz.trials", tmp_path],
        cwd=ROOT,
        env=os.environ | {"MALLOC_ARENA_MAX": "1"},  # or each thread reserves 64 MB, which counts against the cap
        capture_output=True,
        text=True,
    )
    assert trials.returncode == 0, f"In the trial of {trials.stdout.splitlines()[-1:]}:\n{trials.stderr[-4000:]}"
