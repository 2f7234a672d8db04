"""Where the service runs, and what can go wrong there."""

import asyncio
import json
import multiprocessing
import os
import resource
import signal
import sqlite3
import threading
from contextlib import closing, suppress

FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(["tests.system.chaos.served"])


def _serve(*arguments):
    from tests.system.chaos.served import serve

    serve(*arguments)


class Node:
    def __init__(self, site, name, *arguments):
        self.name, self._site, self._arguments = name, site, arguments
        self.is_serving = False

    async def start(self):
        site, (lines, log) = self._site, FORKS.Pipe(duplex=False)
        environment = site.environment | {"XDG_CACHE_HOME": str(site.folder / f"{self.name}-cache")}
        given = (site.folder, self._arguments, environment, log, site.clock_offset, site.sabotage)
        self.process, self.is_serving = FORKS.Process(target=_serve, args=given, daemon=True), False
        await asyncio.to_thread(self.process.start)
        log.close()
        threading.Thread(target=self._copy_log, args=(lines, self.process), daemon=True).start()

    async def serving(self):
        while not self.is_serving and self.process.is_alive():
            await asyncio.sleep(0.02)

    async def kill(self):
        self.process.kill()
        await asyncio.to_thread(self.process.join)

    def _copy_log(self, lines, process):
        with lines, open(os.dup(lines.fileno())) as text, open(self._site.folder / f"{self.name}.log", "a", 1) as log:
            for line in text:
                log.write(line)
                self.is_serving |= "Serving" in line and process is self.process


class Site:
    settle = 2.0
    """For the tasks' actions."""
    longest_freeze = 0.0

    def __init__(self, folder, database, sabotage=None):
        self.folder, self.database, self.sabotage = folder, database, sabotage
        self.environment = {"CHAOS_SETTLE": str(self.settle)}
        self.clock_offset = FORKS.RawValue("d", 0)
        self.nodes = []
        self.sections = {}
        self.faults = {}
        """With their weights, beside those of the platforms."""

    def configure(self, **sections):
        lines = ['tasks = ["tests.system.chaos.tasks"]', f"database = {json.dumps(self.database)}"]
        for name, section in (self.sections | sections).items():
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

    async def heal(self):
        self.clock_offset.value = 0
        for node in self.nodes:
            if not node.process.is_alive():  # as a process manager would
                await node.start()


class OneMachine(Site):
    """One process on SQLite."""

    def __init__(self, folder, sabotage=None):
        super().__init__(folder, str(folder / "handrail.db"), sabotage)
        self.nodes = [Node(self, "serve")]
        self.faults = {self.full_disk: 3, self.locked_database: 2, self.clock_jump: 3}

    async def crash(self, random):
        """After a while, which may end during its start-up."""
        [node] = self.nodes
        if random.random() < 0.9:
            await node.serving()
        await asyncio.sleep(random.uniform(0, 3) if random.random() < 0.15 else random.uniform(0, 0.5))
        await node.kill()
        await node.start()
        return "kill -9"

    async def full_disk(self, random):
        """Every write to a file fails."""
        process = self.nodes[0].process
        for limit in (0, resource.RLIM_INFINITY):
            with suppress(ProcessLookupError):
                if process.is_alive():
                    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
            await asyncio.sleep(0 if limit else random.uniform(0.1, 1.5))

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
        await asyncio.sleep(random.uniform(0.5, self.longest_freeze))
        os.kill(node.process.pid, signal.SIGCONT)
        return "freeze"
