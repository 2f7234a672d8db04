import pytest

from handrail import Expired, RequestRefused
from tests.support.gate import Gate


@pytest.fixture
def twice(app):
    @app.task("Wait")
    async def twice(run):
        return [await run.wait_for("built"), await run.wait_for("built")]

    return twice


async def test_each_signal_ends_one_wait_and_a_repeated_request_does_nothing(runtime, finish, twice):
    assert [(wait.kind, wait.name) for wait in (await finish(twice)).waiting_for] == [("signal", "built")]
    for _ in range(2):
        await runtime.signal("R1", "built", {"number": 1}, request_id="one")
    await runtime.signal("R1", "other", 9)
    assert (await runtime.wait("R1")).state == "waiting"
    await runtime.signal("R1", "built")
    assert (await runtime.wait("R1")).result == [{"number": 1}, None]
    with pytest.raises(RequestRefused, match="R1 is completed"):
        await runtime.signal("R1", "built")


async def test_signals_that_come_early_are_kept_in_order_across_a_restart(app, database, clock):
    gate = Gate()

    @app.task("Wait")
    async def task(run):
        await run.step("slow", gate)
        return [await run.wait_for("built") for _ in range(3)]

    async with app.open(database, clock=clock) as runtime:
        await runtime.start("task")
        for number in range(3):
            await runtime.signal("R1", "built", number)
    gate.open()
    async with app.open(database, clock=clock) as runtime:
        assert (await runtime.wait("R1")).result == [0, 1, 2]


@pytest.mark.parametrize(("sent_at", "result"), [(59, "in time"), (61, "expired")])
async def test_expiry(app, runtime, finish, clock, sent_at, result):
    @app.task("Wait")
    async def task(run):
        try:
            first = await run.wait_for("built", expires=60)
        except Expired:
            first = "expired"
        await run.wait_for("end")
        return first

    await finish(task)
    clock.advance(sent_at)
    await runtime.signal("R1", "built", "in time")
    clock.advance(60)
    await runtime.signal("R1", "end")
    assert (await runtime.wait("R1")).result == result


async def test_a_value_that_cannot_be_stored_is_refused(runtime, finish, twice):
    await finish(twice)
    with pytest.raises(RequestRefused, match="Cannot send that signal"):
        await runtime.signal("R1", "built", object())


@pytest.fixture
def regions(app):
    @app.task("Deploy")
    async def regions(run, names: list[str]):
        return [outcome.result for outcome in await run.each("deploy", names, lambda run, _: run.wait_for("ci"))]

    return regions


@pytest.mark.parametrize("name", ["ci", "CI", "ｃｉ", "deploy[eu]/ci", "Deploy[EU]/ci"])
async def test_a_name_that_can_mean_only_one_wait_reaches_it(runtime, finish, regions, name):
    await finish(regions, names=["eu"])
    await runtime.signal("R1", name, "green")
    assert (await runtime.wait("R1")).result == ["green"]


async def test_it_does_so_though_it_came_before_the_wait(runtime, regions):
    await runtime.signal(await runtime.start("regions", {"names": ["eu"]}), "CI", "green")
    assert (await runtime.wait("R1")).result == ["green"]


async def test_a_name_that_could_mean_two_is_kept_and_goes_to_neither(runtime, finish, regions):
    await finish(regions, names=["eu", "us"])
    await runtime.signal("R1", "ci", "green")
    await runtime.signal("R1", "deploy[eu]/ci", "red")
    status = await runtime.wait("R1")
    assert ([wait.name for wait in status.waiting_for], status.kept_signals) == (["deploy[us]/ci"], ["ci"])
