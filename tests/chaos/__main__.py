import argparse
import asyncio
import shutil
import sys
import tempfile
from pathlib import Path

from tests.chaos.sites import OneMachine
from tests.chaos.trial import run_trial


def main():
    parser = argparse.ArgumentParser(prog="make chaos", description="Exits with 1 if it finds a violation.")
    parser.add_argument("--crashes", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    options, folder = parser.parse_args(), Path(tempfile.mkdtemp(prefix="chaos-"))
    findings = asyncio.run(run_trial(OneMachine(folder), crashes=options.crashes, seed=options.seed))
    print(findings)
    for job in {job for _, job, _ in findings.violations}:
        (folder / f"job-{job.number}.txt").write_text("\n\n".join(f"{p.chat} {p.buttons} {p.text}" for p in job.posts))
    if findings.violations:
        sys.exit(f"The log, the database and those jobs' messages are in {folder}")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
