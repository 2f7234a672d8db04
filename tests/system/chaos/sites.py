"""Where the service runs, and what can go wrong there."""

import asyncio
import json
import multiprocessing
import os
import signal
import sqlite3
import threading
import time
from contextlib import closing

from handrail.storage.records.suspects import SHARED
from tests.system.chaos.workers import set_disk, workers_of

MOST_FAILED_STARTS = 30
FROZEN_AFTER = 4
DIES_WITHIN = 3
"""The seconds that a killed service's workers get to disappear. They may not act in that time."""

FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(["tests.system.chaos.served"])


def _serve(*arguments):
    from tests.system.chaos.served import serve

    serve(*arguments)


class Node:
    def __init__(self, site, name, *arguments):
        self.name, self._site, self._arguments = name, site, arguments
        self.is_serving, self.address, self._starts = False, None, 0

    async def start(self):
        site, (lines, log) = self._site, FORKS.Pipe(duplex=False)
        self._starts += 1
        self._service = f"{self.name} {self._starts}"
        cache = site.folder / f"{self.name}-cache"
        environment = site.environment | {"XDG_CACHE_HOME": str(cache), "CHAOS_SERVICE": self._service}
        given = (site.folder, self._arguments, environment, log, site.clock_offset, site.disk_is_full, site.sabotage)
        self.process, self.is_serving = FORKS.Process(target=_serve, args=given, daemon=True), False
        await asyncio.to_thread(self.process.start)
        log.close()
        threading.Thread(target=self._copy_log, args=(lines, self.process), daemon=True).start()

    async def serving(self):
        while not self.is_serving and self.process.is_alive():
            await asyncio.sleep(0.02)

    def workers(self):
        return workers_of(self.process.pid) if self.process.is_alive() else []

    async def kill(self, *, with_workers=False):
        """It does not wait for the workers, so that the next service may meet them."""
        workers, self.address = self.workers(), None
        self.process.kill()
        for worker in workers if with_workers else ():
            worker.signal(signal.SIGKILL)
        await asyncio.to_thread(self.process.join)
        self._site.note_death(self._service, workers)

    def _copy_log(self, lines, process):
        with lines, open(os.dup(lines.fileno())) as text, open(self._site.folder / f"{self.name}.log", "a", 1) as log:
            for line in text:
                log.write(line)
                if "Serving" in line and process is self.process:
                    self.address = None if "as a worker" in line else line.split()[-1]
                    self.is_serving = True


class Site:
    settle = 2.0
    """For the tasks' actions."""
    longest_freeze = 0.0
    jobs_per_crash = 1
    """About as many as can be done on a fast host."""

    def __init__(self, folder, database, sabotage=None):
        self.folder, self.database, self.sabotage = folder, database, sabotage
        self.environment = {"CHAOS_SETTLE": str(self.settle)}
        self.clock_offset = FORKS.RawValue("d", 0)
        self.disk_is_full = FORKS.RawValue("b", False)
        self.deaths = {}
        """For each service that has been started and has ended, when it was known to be dead."""
        self.survivors = []
        """The services that left a worker behind."""
        self._watches = []
        self.nodes = []
        self.sections = {}
        self.faults = {}
        """With their weights, beside those of the platforms."""

    def configure(self, **sections):
        lines = ['tasks = ["tests.system.chaos.tasks"]', f"database = {json.dumps(self.database)}"]
        sections |= {name: section | sections.get(name, {}) for name, section in self.sections.items()}
        for name, section in sections.items():
            lines += [f"[{name}]", *(f"{key} = {json.dumps(value)}" for key, value in section.items())]
        (self.folder / "handrail.toml").write_text("\n".join(lines))

    async def __aenter__(self):
        for node in self.nodes:
            await node.start()
        for node in self.nodes:
            await node.serving()
        return self

    async def __aexit__(self, *_):
        for node in self.nodes:
            await node.kill()
        await asyncio.gather(*self._watches)

    def addresses(self):
        return [node.address for node in self.nodes if node.address]

    async def between_crashes(self, random):
        """Returns the name of a fault that no crash may cut short, if it has injected one."""

    def note_death(self, service, workers):
        async def watch():
            deadline = time.monotonic() + DIES_WITHIN
            while (alive := [worker for worker in workers if worker.is_alive]) and time.monotonic() < deadline:
                await asyncio.sleep(0.1)
            for worker in alive:
                self.survivors.append(service)
                worker.signal(signal.SIGKILL)

        self.deaths[service] = time.monotonic()
        self._watches.append(asyncio.create_task(watch()))

    async def heal(self):
        self.clock_offset.value = 0
        for node in self.nodes:
            if not node.process.is_alive():  # as a process manager would
                await node.kill()
                await node.start()


class OneMachine(Site):
    """One service on SQLite: the parent, its shared worker, and those in which it tries suspects apart."""

    def __init__(self, folder, sabotage=None):
        super().__init__(folder, str(folder / "handrail.db"), sabotage)
        self.nodes = [Node(self, "serve")]
        self.sections = {"limits": {"frozen_after_seconds": FROZEN_AFTER}}
        self.faults = {self.full_disk: 3, self.locked_database: 2, self.clock_jump: 3, self.short_freeze: 2}
        self._struck, self._left_frozen = set(), set()

    async def crash(self, random, failed_starts=0):
        """After a while, which may end during a start-up."""
        [node] = self.nodes
        if random.random() < 0.9:
            await node.serving()
        await asyncio.sleep(random.uniform(0, 3) if random.random() < 0.15 else random.uniform(0, 0.5))
        target = random.choice(["worker", "parent", "both"])
        if target == "worker" and (worker := await self._victim(random)):
            worker.signal(signal.SIGKILL)
            return "kills of a worker"
        had_ended = not node.process.is_alive()
        await node.kill(with_workers=target == "both")
        await node.start()
        if had_ended:  # it refuses to start on a full disk
            assert failed_starts < MOST_FAILED_STARTS, f"The service keeps ending by itself. See {self.folder}"
            return await self.crash(random, failed_starts + 1)
        return "kills of both" if target == "both" else "kills of the parent"

    async def between_crashes(self, random):
        """Now and then a worker stays suspended until the service replaces it."""
        if random.random() > 0.015:
            return None
        await self.nodes[0].serving()
        if not (worker := await self._victim(random)):
            return None
        self._left_frozen.add(worker)
        worker.signal(signal.SIGSTOP)
        async with asyncio.timeout(FROZEN_AFTER * 10):
            while worker.is_alive:
                await asyncio.sleep(0.05)
        return "freeze until replaced"

    async def _victim(self, random):
        """A run that is killed twice while alone is rightly blocked, so no run is put in that position.

        A group of two counts as well, because one of them may leave before the signal arrives.
        """
        [node] = self.nodes
        while node.process.is_alive():
            found = node.workers() if node.is_serving else []
            suspects = await asyncio.to_thread(self._suspects) if found else []
            for worker in random.sample(found, len(found)):
                runs = {run for run, group_id in suspects if group_id == worker.group_id != SHARED}
                at_risk = runs if len(runs) <= 2 else set()
                if worker.group_id is not None and self._struck.isdisjoint(at_risk):
                    self._struck |= at_risk
                    return worker
            await asyncio.sleep(0.05)
        return None

    def _suspects(self):
        with closing(sqlite3.connect(f"file:{self.database}?mode=ro", uri=True)) as database:
            return database.execute("SELECT run_id, group_id FROM suspects").fetchall()

    async def short_freeze(self, random):
        """The worker wakes before it is taken for frozen, unless a kill comes first."""
        frozen = [worker for worker in self.nodes[0].workers() if random.random() < 0.7]
        for worker in frozen:
            worker.signal(signal.SIGSTOP)
        await asyncio.sleep(random.uniform(0.1, FROZEN_AFTER / 3))
        for worker in set(frozen) - self._left_frozen:
            worker.signal(signal.SIGCONT)

    async def full_disk(self, random):
        """Every write to a file fails, in the parent and in its workers."""
        [node] = self.nodes
        for is_full in (True, False):
            self.disk_is_full.value = is_full
            if node.process.is_alive():
                for process in (node.process, *node.workers()):
                    set_disk(process.pid, is_full)
            await asyncio.sleep(random.uniform(0.1, 1.5) if is_full else 0)

    async def locked_database(self, random):
        with closing(sqlite3.connect(self.database, timeout=10, check_same_thread=False)) as other:
            await asyncio.to_thread(other.execute, "BEGIN IMMEDIATE")
            await asyncio.sleep(random.choice([0.3, 1, 1, 6]))

    async def clock_jump(self, random):
        """It is set wrong, and then right again."""
        self.clock_offset.value = random.choice([-1, 1]) * random.choice([5, 90, 7200])
        try:
            await asyncio.sleep(random.uniform(0.5, 3))
        finally:
            self.clock_offset.value = 0


class Cluster(Site):
    """Two gateways and two workers."""

    longest_freeze = 7.0
    jobs_per_crash = 10
    settle = 8.0
    """A worker that is frozen for longer than this, just as it sends a write, can double it."""

    def __init__(self, folder, postgres, temporal, crashes):
        super().__init__(folder, postgres.new_database())
        self.nodes = [Node(self, f"{role}-{n}", "--role", role) for role in ("gateway", "worker") for n in (1, 2)]
        self.sections = {"temporal": {"address": temporal.address, "task_queue": folder.name, "heartbeat_seconds": 3}}
        self._restarts = {crashes // 3: postgres, crashes * 2 // 3: temporal}
        self._crashes = 0

    async def crash(self, random):
        await asyncio.sleep(random.uniform(0.5, 2.5))
        node, self._crashes = random.choice(self.nodes), self._crashes + 1
        if server := self._restarts.get(self._crashes):
            await asyncio.to_thread(server.stop)
            await asyncio.sleep(4)
            await asyncio.to_thread(server.start)
            await self.heal()
            return f"restart of {type(server).__name__}"
        if random.random() < 0.6 or not node.process.is_alive():
            await node.kill()
            await node.start()
            return "kill -9"
        os.kill(node.process.pid, signal.SIGSTOP)
        for worker in (workers := node.workers()):
            worker.signal(signal.SIGSTOP)
        await asyncio.sleep(random.uniform(0.5, self.longest_freeze))
        for worker in workers:
            worker.signal(signal.SIGCONT)
        os.kill(node.process.pid, signal.SIGCONT)
        return "freeze"
