"""Reports over HTTP, the memory of a wrapped command, and idle schedules. The service is a real process."""

import argparse
import asyncio
import os
import re
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import aiohttp

HANDRAIL = str(Path(sys.executable).with_name("handrail"))
TOKEN = uuid.uuid4().hex
SCRIPTS = 32
REPORTING_SECONDS = 10
IDLE_SECONDS = 60

TASKS = """
from handrail import App, Schedule

app = App()
for number in range({count}):
    async def task(run) -> None: ...
    task.__name__ = f"task{{number}}"
    app.task("Idle", schedule=Schedule(f"{{number % 60}} 3 29 2 *"))(task)

@app.task("Nothing")
async def nothing(run) -> None: ...
"""


@contextmanager
def serving(folder: Path, schedules: int) -> Iterator[str]:
    """Gives its URL."""
    (folder / "tasks.py").write_text(TASKS.format(count=schedules))
    (folder / "handrail.toml").write_text(f'[http]\nlisten = "127.0.0.1:0"\ntokens.ci = "{TOKEN}"')
    with subprocess.Popen([HANDRAIL, "serve"], cwd=folder, stderr=subprocess.PIPE, text=True) as service:
        assert service.stderr
        try:
            yield next(line for line in service.stderr if "Serving" in line).split()[-1]
        finally:
            service.terminate()


async def reports_a_second(url: str, scripts: int) -> float:
    """Each script has a run, and sends its next step when the last is durable."""

    async def report(session: aiohttp.ClientSession) -> int:
        async with session.post("/v1/reports", json={"goal": "Benchmark"}) as response:
            run, sent = (await response.json())["id"], 0
        while time.perf_counter() - began < REPORTING_SECONDS:
            key = {"Idempotency-Key": uuid.uuid4().hex}
            async with session.post(f"/v1/reports/{run}/step", json={"name": f"step {sent}"}, headers=key) as response:
                await response.read()
            sent += 1
        async with session.post(f"/v1/reports/{run}/done"), session.get(f"/v1/runs/{run}") as response:
            assert (await response.json())["position"]["steps_done"] == sent
        return sent

    async with aiohttp.ClientSession(
        url, headers={"Authorization": f"Bearer {TOKEN}"}, raise_for_status=True
    ) as session:
        began = time.perf_counter()
        return sum(await asyncio.gather(*(report(session) for _ in range(scripts)))) / (time.perf_counter() - began)


def wrapped(folder: Path, size: int) -> tuple[float, float]:
    """The peak of resident memory in MB, and the seconds that it took."""
    command, began = f"yes 'a line of a build log, of no great length' | head -c {size}", time.perf_counter()
    process = subprocess.Popen([HANDRAIL, "exec", "sh", "-c", command], cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return usage.ru_maxrss / 1000, time.perf_counter() - began


async def idle_cpu(url: str) -> float:
    async def used() -> float:
        async with aiohttp.request("GET", f"{url}/metrics") as response:
            return float(re.findall(r"^process_cpu_seconds_total (.*)", await response.text(), re.MULTILINE)[0])

    before = await used()
    await asyncio.sleep(IDLE_SECONDS)
    return (await used() - before) / IDLE_SECONDS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", help="where the database goes; it should be on a real disk")
    with tempfile.TemporaryDirectory(dir=parser.parse_args().folder) as scratch:
        folder = Path(scratch)
        with serving(folder, 0) as url:
            for scripts in (1, SCRIPTS):
                rate = asyncio.run(reports_a_second(url, scripts))
                print(f"{scripts:>2} scripts over HTTP    {rate:,.0f} steps a second")
            for size in (10**6, 10**9):
                memory, seconds = wrapped(folder, size)
                print(f"exec of {size // 10**6:>5,} MB         {memory:.0f} MB at the peak, {seconds:.1f} s")
        for schedules in (0, 1000):
            with serving(folder, schedules) as url:
                print(f"{schedules:>5,} idle schedules     {asyncio.run(idle_cpu(url)):.2%} of a core")


if __name__ == "__main__":
    main()
