"""How long is a real `handrail serve` unable to answer when it first opens a SQLite database of the first format?

It migrates the tables in one transaction, and then indexes every run for search. Only then does it answer.
"""

import argparse
import asyncio
import json
import os
import resource
import sqlite3
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import closing
from pathlib import Path

from stored_runs import fill_in_first_format

HANDRAIL = str(Path(sys.executable).with_name("handrail"))
TOKEN = "a-token-for-the-benchmark-only"
SETTINGS = f'[http]\nlisten = "127.0.0.1:0"\ntokens.ops = "{TOKEN}"\n[roles]\noperator = "token:ops"'
TASKS = 'from handrail import App\napp = App()\n@app.task("Nothing")\nasync def nothing(run) -> None: ...'
LOOK_EVERY = 0.1


def megabytes(folder: Path) -> float:
    return sum(file.stat().st_size for file in folder.glob("handrail.db*")) / 1e6


def cpu_seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def start_once(folder: Path) -> str:
    """Times a start up to the answer to a search for the first refund, which must be right."""
    log, began, cpu_before = folder / "serve.log", time.perf_counter(), cpu_seconds_of_children()
    moments: dict[str, float] = {}
    most_megabytes = 0.0
    with (
        log.open("w") as errors,
        subprocess.Popen([HANDRAIL, "serve"], cwd=folder, stderr=errors) as service,
        closing(sqlite3.connect(folder / "handrail.db")) as database,
    ):
        try:
            [(refund,)] = database.execute("SELECT id FROM runs WHERE task = 'refund' LIMIT 1")
            while not (serving := [line for line in log.read_text().splitlines() if "Serving" in line]):
                assert service.poll() is None, log.read_text()
                if not moments and database.execute("PRAGMA user_version").fetchall() != [(1,)]:
                    moments["tables ready"] = time.perf_counter() - began
                most_megabytes = max(most_megabytes, megabytes(folder))
                time.sleep(LOOK_EVERY)
            url = f"{serving[0].split()[-1]}/v1/runs?q=ORD-{refund}"
            request = urllib.request.Request(url, headers={"Authorization": f"Bearer {TOKEN}"})
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
                found = [run["id"] for run in json.load(response)["runs"]]
            moments["first answer"] = time.perf_counter() - began
            assert found == [f"R{refund}"], found
        finally:
            service.terminate()
    times = ", ".join(f"{what} after {seconds:.1f} s" for what, seconds in moments.items())
    return f"{times}; {cpu_seconds_of_children() - cpu_before:.1f} s of CPU; at most {most_megabytes:,.0f} MB on disk"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", help="where the database goes; it should be on a real disk with 5 GB free")
    parser.add_argument("--runs", type=int, default=1_000_000)
    options = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package is compiled once
    for name in [name for name in os.environ if name.upper().startswith("HANDRAIL_")]:
        del os.environ[name]  # a developer's own database or token would win over the settings
    with tempfile.TemporaryDirectory(dir=options.folder) as scratch:
        folder = Path(scratch)
        (folder / "handrail.toml").write_text(SETTINGS)
        (folder / "tasks.py").write_text(TASKS)
        asyncio.run(fill_in_first_format(folder / "handrail.db", options.runs))
        print(f"{options.runs:,} runs in the first format: {megabytes(folder):,.0f} MB", flush=True)
        print(f"The start that migrates: {start_once(folder)}", flush=True)
        print(f"The next start: {start_once(folder)}")


if __name__ == "__main__":
    main()
