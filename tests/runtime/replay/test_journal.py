"""What an execution stores without waiting for the commit."""

import asyncio

from handrail.storage.errors import StorageError
from tests.support.gate import Gate


async def test_a_result_whose_sweep_fails_is_stored_with_the_next_write(app, runtime, monkeypatch):
    gate, failed = Gate(), asyncio.Event()
    writer = runtime._store._writer

    async def fail_once(operations):
        monkeypatch.undo()
        failed.set()
        raise StorageError("The database failed: it is locked.")

    @app.task("Deploy")
    async def deploy(run):
        told = await run.messages()
        if not gate.calls:
            monkeypatch.setattr(writer, "write", fail_once)
        await run.step("build", gate)
        await run.wait_for("go")
        return told

    run = await runtime.start("deploy")
    await failed.wait()
    gate.open()
    await runtime.wait(run)
    await runtime.tell(run, "use the other region")
    await runtime.signal(run, "go")
    assert (await runtime.wait(run)).result == []
