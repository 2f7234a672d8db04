from decimal import Decimal
from enum import Enum
from pathlib import Path

import pytest
from pydantic import FilePath, SecretStr

from handrail import RequestRefused
from tests.support.runs import answered


class Region(Enum):
    EU = "eu"
    US = "us"


@pytest.fixture
def got(app):
    got = []

    @app.task("Refund {amount:.2f} on order {order} in {region}")
    async def refund(run, order: str, amount: Decimal, region: Region = Region.EU, notify: bool | None = None):
        got.append((run.id, order, amount, region, notify))

    return got


async def test_inputs_are_validated_from_the_annotations(got, runtime):
    status = await runtime.wait(await runtime.start("refund", {"order": "007", "amount": "40.1", "notify": "No"}))
    assert status.goal == "Refund 40.10 on order 007 in eu"
    assert got == [("R1", "007", Decimal("40.1"), Region.EU, False)]


async def test_an_input_with_no_annotation_has_the_type_of_its_default(app, finish):
    @app.task("Plain")
    async def plain(run, count=3, dry=True, note=None):
        return [count, dry, note]

    assert (await finish(plain, count="5", dry="false", note="7")).result == [5, False, "7"]


async def test_a_run_may_move_the_file_that_it_was_given(app, runtime, finish, tmp_path):
    @app.task("File away")
    async def file_away(run, file: FilePath):
        await run.step("move", Path.unlink, file)
        await run.ask("pause", "Go on?")
        return file.name

    (tmp_path / "in.csv").touch()
    assert (await answered(runtime, (await finish(file_away, file=tmp_path / "in.csv")).id)).result == "in.csv"


async def test_bad_input_names_every_problem_and_starts_nothing(got, runtime):
    with pytest.raises(RequestRefused) as refusal:
        await runtime.start("refund", {"amount": "forty", "colour": "red"})
    for part in ("colour is unknown", "order is missing", "amount is invalid", "[region=eu|us] [notify=yes|no]"):
        assert part in str(refusal.value)
    with pytest.raises(RequestRefused, match="The tasks are: refund"):
        await runtime.start("pay")
    assert await runtime.runs() == []


@pytest.mark.parametrize("run", ["R7", "nonsense", "R" + "9" * 30])
async def test_an_unknown_run_is_refused(runtime, run):
    for request in (runtime.status, runtime.wait, runtime.resume, lambda run: anext(runtime.history(run))):
        with pytest.raises(RequestRefused, match="There is no run"):
            await request(run)


def not_async(run): ...
async def no_run(): ...
async def forgot_run(folder: str): ...
async def variadic(run, **anything): ...
async def secret(run, token: SecretStr): ...
async def unstorable(run, lock: pytest.MonkeyPatch): ...
async def unresolved(run, thing: "Nowhere"): ...  # noqa: F821
async def fine(run, order: str): ...


@pytest.mark.parametrize(
    ("goal", "fn", "complaint"),
    [
        ("Goal", not_async, "async def"),
        ("Goal", no_run, "take the run first"),
        ("Goal", forgot_run, "take the run first"),
        ("Goal", variadic, "a name of its own"),
        ("Goal", secret, "inputs are stored"),
        ("Goal", unstorable, "cannot be stored as JSON"),
        ("Goal", unresolved, "top of the module"),
        ("Refund {ordr}", fine, "not one of its inputs"),
        (fine, fine, "needs a goal"),
    ],
)
def test_a_task_that_could_not_work_is_refused_where_it_is_defined(app, goal, fn, complaint):
    with pytest.raises(TypeError, match=complaint):
        app.task(goal)(fn)


def test_two_tasks_cannot_share_a_name(app):
    app.task("One")(fine)
    with pytest.raises(ValueError, match="two tasks named fine"):
        app.task("Two")(fine)
