"""pydantic-ai's own suite for durable engines, through `run.agent`."""

import sqlite3
from contextlib import closing

import pytest
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.durable_exec.conformance import DurableEngineSuite, EngineRun

from handrail import Run
from handrail.runtime.agents.engine import Engine


class Placeholder(AbstractCapability):
    """The suite builds each agent with its engine, and `run.agent` attaches the real one to the run."""

    engine_spec = Engine.engine_spec


class Handrail:
    name = "Handrail"

    def __init__(self, app, runtime, database, tools):
        self._runtime, self._database = runtime, database
        self._output = None

        @app.task("Conform")
        async def conform(run: Run):
            try:
                self._output = await run.agent("a", self._agent, self._prompt, unreviewed=tools)
            except Exception as error:
                self._output = error
            await run.wait_for("the end")

    def durability(self):
        return Placeholder()

    async def run(self, agent, prompt):
        self._agent, self._prompt = agent, prompt
        return await self._record(await self._runtime.start("conform"))

    async def recover(self, run, *, after=None):
        self._output = None
        cut = None if after is None else run.units[after]
        return await self._record(await self._runtime.fork(run.id, cut, both_may_act=True))

    async def _record(self, run):
        status = await self._runtime.wait(run)
        assert status.state == "waiting", status.reason
        with closing(sqlite3.connect(self._database)) as connection:
            finished = "SELECT name || '#' || (occurrence + 1), state FROM calls WHERE run_id = ? AND sequence"
            calls = connection.execute(f"{finished} ORDER BY sequence", [int(run[1:])]).fetchall()
        done, failed = ([name for name, state in calls if state == wanted] for wanted in ("done", "failed"))
        return EngineRun(run, self._output, done, failed=failed)


@pytest.mark.sqlite
class TestConformance(DurableEngineSuite):
    @pytest.fixture
    def engine(self, app, runtime, database):
        cases = [*self.cases.values(), *(scenario.calls for scenario in self.scenarios.values())]
        return Handrail(app, runtime, database, [tool for calls in cases for tool, _ in calls.made])
