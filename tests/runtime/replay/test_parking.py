"""A run parks when no branch can go on by itself, and no sooner."""

import asyncio

import pytest

from handrail.runtime.replay import branches


async def in_gather(run, inner):
    await asyncio.gather(inner(run))


async def in_a_group(run, inner):
    async with asyncio.TaskGroup() as group:
        group.create_task(inner(run))


async def in_each(run, inner):
    await run.each("level", ["x"], lambda run, _: inner(run))


async def after_many_turns(run, inner):
    for _ in range(15):
        await asyncio.sleep(0)
    await inner(run)


@pytest.fixture
def beside_a_wait(app, finish):
    async def beside_a_wait(branch):
        async def once_the_wait_has_begun(run):
            for _ in range(5):
                await run.step("early", int)
            await branch(run)

        @app.task("Work while waiting")
        async def task(run):
            await asyncio.gather(run.wait_for("go"), once_the_wait_has_begun(run))

        status = await finish(task)
        assert (status.state, [wait.name for wait in status.waiting_for]) == ("waiting", ["go"])

    return beside_a_wait


@pytest.mark.parametrize("depth", [5, 20])
@pytest.mark.parametrize("nest", [in_gather, in_a_group, in_each, after_many_turns])
async def test_a_branch_at_any_depth_goes_on_first(beside_a_wait, shop, nest, depth):
    async def nested(run, levels):
        await (nest(run, lambda run: nested(run, levels - 1)) if levels else run.step("inner", shop.get_order))

    async def branch(run):
        await nested(run, depth)
        await run.step("last", shop.get_order)

    await beside_a_wait(branch)
    assert shop.reads == 2


def in_threads():
    return asyncio.gather(*(asyncio.get_running_loop().run_in_executor(None, sum, range(10**7)) for _ in range(2)))


async def read_a_socket():
    server = await asyncio.start_server(
        lambda _, writer: asyncio.get_running_loop().call_later(0.05, writer.close), "127.0.0.1", 0
    )
    async with server:
        reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
        await reader.read()
        writer.close()


@pytest.mark.parametrize("wait", [lambda: asyncio.sleep(0.05), in_threads, read_a_socket])
async def test_so_does_one_that_waits_outside_any_call(beside_a_wait, shop, wait):
    async def branch(run):
        await wait()
        await run.step("last", shop.get_order)

    await beside_a_wait(branch)
    assert shop.reads == 1


async def test_branches_that_queue_behind_a_waiting_one_do_not_keep_it_going(app, runtime, finish):
    @app.task("One at a time")
    async def task(run):
        one_at_a_time = asyncio.Semaphore()

        async def wait(name):
            async with one_at_a_time:
                return await run.wait_for(name)

        return await asyncio.gather(wait("a"), wait("b"))

    assert [wait.name for wait in (await finish(task)).waiting_for] == ["a"]
    await runtime.signal("R1", "b", 2)
    await runtime.signal("R1", "a", 1)
    assert (await runtime.wait("R1")).result == [1, 2]


@pytest.mark.parametrize("pause", [0, 0.01, 3600])
async def test_a_branch_that_never_comes_to_a_call_does_not_keep_it_for_ever(beside_a_wait, monkeypatch, caplog, pause):
    monkeypatch.setattr(branches, "POLLING_SECONDS", 0.1)

    async def tick(run):
        while True:
            await asyncio.sleep(pause)

    await beside_a_wait(tick)
    assert f"R1 parks while {__file__}, line {tick.__code__.co_firstlineno + 2} waits outside any call" in caplog.text
