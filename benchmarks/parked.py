"""What do runs that are parked at a review cost a real `handrail serve`, and the command line? It needs Linux."""

import argparse
import asyncio
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from answers import APPROVER, PERSON, service_on, start_in_chat
from copies import copy_run
from processes import cpu_seconds, resident_megabytes

from handrail import Runtime
from handrail.runtime.base.clock import SystemClock
from handrail.runtime.roles import Unrestricted
from handrail.storage.store import Store

HANDRAIL = str(Path(sys.executable).with_name("handrail"))
SIZES = (0, 100_000, 1_000_000)
COMMANDS_AT = 100_000
STARTS, COMMAND_ROUNDS = 5, 11
SETTLING_SECONDS, IDLE_SECONDS = 2, 15

TASKS = """
import asyncio
from handrail import App

app = App()

@app.task("Refund")
async def refund(run) -> None:
    await run.step("look", asyncio.sleep, 0)
    await run.review("approve", {"amount": 40})
    await run.step("next", lambda: print("continued", flush=True))
"""


class Figures(NamedTuple):
    megabytes: float
    idle_share: float
    start_seconds: float


async def fill(folder: Path, parked: int) -> list[str]:
    """Gives the real runs, one for each start. They are begun in a chat, so that the copies have cards too."""
    (folder / "tasks.py").write_text(TASKS)
    (folder / "handrail.toml").write_text(f'[roles]\nmember = "{PERSON}"\nreviewer = "{APPROVER}"')
    async with service_on(folder / "handrail.db", folder / "tasks.py") as (running, _, stopwatch):
        real = [await start_in_chat(running, stopwatch, "refund") for _ in range(STARTS)]
    copy_run(folder / "handrail.db", 1, parked)
    return real


async def approve(folder: Path, run: str) -> None:
    """With no dispatcher, so the run stays queued for the next `serve`."""
    async with Store.open(folder / "handrail.db") as store:
        runtime = Runtime(store, SystemClock(), {}, Unrestricted())
        [wait] = (await runtime.status(run)).waiting_for
        assert wait.review
        await runtime.approve(run, wait.review.id, actor=APPROVER)


@contextmanager
def serving(folder: Path) -> Iterator[tuple[int, float]]:
    """Gives its process id, and the seconds until the approved run took its next step."""
    log, began = folder / "serve.log", time.perf_counter()
    with (
        log.open("w") as errors,
        subprocess.Popen([HANDRAIL, "serve"], cwd=folder, stdout=subprocess.PIPE, stderr=errors) as process,
    ):
        try:
            assert process.stdout and process.stdout.readline() == b"continued\n", log.read_text()
            seconds = time.perf_counter() - began
            time.sleep(SETTLING_SECONDS)
            yield process.pid, seconds
        finally:
            process.terminate()


def command_seconds(folder: Path, command: str) -> float:
    began = time.perf_counter()
    subprocess.run([HANDRAIL, command], cwd=folder, capture_output=True, check=True)
    return time.perf_counter() - began


def measure(folder: Path, real: list[str]) -> Figures:
    """Memory and CPU are those of the last start, when only the copies are left parked."""
    starts = []
    for run in real:
        asyncio.run(approve(folder, run))
        with serving(folder) as (pid, seconds):
            starts.append(seconds)
            if run == real[-1]:
                before = cpu_seconds(pid)
                time.sleep(IDLE_SECONDS)
                idle_share, megabytes = (cpu_seconds(pid) - before) / IDLE_SECONDS, resident_megabytes(pid)
    return Figures(megabytes, idle_share, statistics.median(starts))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", help="where the databases go; it should be on a real disk with 4 GB free")
    options = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package is compiled once
    for name in [name for name in os.environ if name.upper().startswith("HANDRAIL_")]:
        del os.environ[name]  # a developer's own database or token would win over the settings
    print("Targets for both processes: 170 MB, 5 MB more than with none, 1% idle, 2 s to a step, 0.5 s a command")
    found: list[Figures] = []
    for parked in SIZES:
        with tempfile.TemporaryDirectory(dir=options.folder) as scratch:
            folder = Path(scratch)
            found.append(figures := measure(folder, asyncio.run(fill(folder, parked))))
            print(
                f"{parked:>9,} parked   {figures.megabytes:.1f} MB ({figures.megabytes - found[0].megabytes:+.1f})   "
                f"idle {figures.idle_share:.2%} of a core   spawn to next step {figures.start_seconds:.2f} s",
                flush=True,
            )
            for command in ("--help", "status") if parked == COMMANDS_AT else ():
                seconds = statistics.median(command_seconds(folder, command) for _ in range(COMMAND_ROUNDS))
                print(f"{parked:>9,} parked   handrail {command} {seconds:.2f} s", flush=True)


if __name__ == "__main__":
    main()
