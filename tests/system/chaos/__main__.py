import argparse
import asyncio
import shutil
import sys
import tempfile
import time
from contextlib import ExitStack
from math import inf
from pathlib import Path

from tests.support.servers import Postgres, Temporal
from tests.system.chaos import judge
from tests.system.chaos.sites import Cluster, OneMachine
from tests.system.chaos.trial import run_trial


def main():
    parser = argparse.ArgumentParser(prog="make chaos", description="Exits with 1 if it finds a violation.")
    parser.add_argument("--cluster", action="store_true", help="two gateways and two workers, in place of one service")
    parser.add_argument("--crashes", type=int, help="1,000 by default, or 100 for a cluster")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--minutes", type=float, default=inf, help="end the crashes after this long, however few")
    options, folder = parser.parse_args(), Path(tempfile.mkdtemp(prefix="chaos-"))
    crashes = options.crashes or (100 if options.cluster else 1000)
    began = time.monotonic()

    def goes_on(done, findings):
        minutes = (time.monotonic() - began) / 60
        if done % 50 == 0:
            found = sorted({kind for kind, _, _ in findings.violations if kind not in judge.MAY_MEND})
            print(f"{done} crashes, {len(findings.jobs)} runs, {minutes:.1f} minutes", *found, sep="; ", flush=True)
        return minutes < options.minutes

    with ExitStack() as servers:
        site = OneMachine(folder)
        if options.cluster:
            site = Cluster(folder, servers.enter_context(Postgres()), servers.enter_context(Temporal()), crashes)
        findings = asyncio.run(run_trial(site, crashes=crashes, seed=options.seed, goes_on=goes_on))
    print(findings)
    for job in {job for _, job, _ in findings.violations if job}:
        (folder / f"job-{job.number}.txt").write_text("\n\n".join(f"{p.chat} {p.buttons} {p.text}" for p in job.posts))
    if findings.violations:
        sys.exit(f"The logs and those jobs' messages are in {folder}")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
