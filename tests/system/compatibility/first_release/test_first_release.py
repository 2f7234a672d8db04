"""Today's code must finish the agents, batches, rounds, forks and scripts that the first release left half done."""

import json
from collections import Counter
from pathlib import Path

import pytest

from handrail.runtime.ids import run_number
from handrail.runtime.roles import Unrestricted
from handrail.runtime.scripts.messages import Done
from handrail.runtime.scripts.service import ScriptService
from handrail.storage.tables import takeovers
from handrail.testing import ManualClock
from tests.system.compatibility.first_release.frozen_tasks import World, app_in
from tests.system.compatibility.stored import WORLD, at_rest, restore, standing

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent
OUTSIDE = json.loads((HERE / WORLD).read_text())
RUNS, AGENTS = OUTSIDE["runs"], ("at a review", "out of turns", "in a turn", "in a tool")
ANN, OPERATOR = "test:ann", "test:operator"


@pytest.fixture
def old(tmp_path, database):
    return restore(HERE, tmp_path, database)


@pytest.fixture
def clock():
    return ManualClock(OUTSIDE["now"] + 60)


async def test_each_run_reads_as_it_was_left(old, clock):
    async with at_rest(old, app_in(World(is_mended=True)), clock) as runtime:
        assert await standing(runtime, RUNS) == {
            **dict.fromkeys(("at a review", "batch", "quorum"), ("waiting", ["review"])),
            **dict.fromkeys(("round", "rewound", "fork"), ("waiting", ["signal"])),
            **dict.fromkeys(("in a turn", "in a tool", "script"), ("running", [])),
            **{"out of turns": ("blocked", []), "forked": ("closed", []), "claimed": ("held", [])},
        }
        owned = await runtime._store.read(lambda tx: takeovers.owned_by(tx, OPERATOR))
    assert [run.id for run in owned] == [run_number(RUNS["claimed"])]


async def test_each_run_finishes_and_no_turn_read_or_payment_is_repeated(old, clock):
    world = World(is_mended=True, calls=[*OUTSIDE["calls"]])
    async with app_in(world).open(old, clock=clock) as runtime:
        for case in ("at a review", "batch", "quorum"):  # the quorum has had Bob's approval already
            [wait] = (await runtime.status(RUNS[case])).waiting_for
            await runtime.approve(RUNS[case], wait.review.id, actor="test:cy")
        await runtime.budget(RUNS["out of turns"], turns=4, actor=OPERATOR)
        await runtime.handback(RUNS["claimed"], actor=OPERATOR)
        for case in ("round", "rewound", "fork", "claimed"):
            await runtime.signal(RUNS[case], "go", "now", actor=OPERATOR)
        ended = {case: await runtime.wait(run) for case, run in RUNS.items() if case not in ("forked", "script")}

    assert {case: (status.state, status.reason) for case, status in ended.items()} == dict.fromkeys(
        ended, ("completed", None)
    )
    assert {case: status.result for case, status in ended.items()} == {
        "at a review": "Go / Be brief",
        "out of turns": "Go / Take your time",
        **dict.fromkeys(("in a turn", "in a tool"), "Go"),
        "batch": [f"paid item {number}" for number in (1, 2, 3, 4)],
        "quorum": "paid quorum",
        "round": "paid round 2, now",
        "rewound": "paid rewound, now",
        "fork": "paid forked, now",
        "claimed": "paid claimed, now",
    }
    of_an_agent = ("turn 1", "look 1", "turn 2", "look 2", "turn 3", "pay", "turn 4")
    paid = ("item 1", "item 2", "item 3", "item 4", "quorum", "round 1", "round 2", "rewound", "forked", "claimed")
    expected = [f"{case}: {call}" for case in AGENTS for call in of_an_agent] + [f"{what}: pay" for what in paid]
    assert Counter(world.calls) == Counter(expected)


async def test_a_script_that_is_still_at_work_finishes_its_run(old, clock):
    async with at_rest(old, app_in(World(is_mended=True)), clock) as runtime:
        scripts = ScriptService(runtime._store, clock, Unrestricted())
        after = await scripts.report(RUNS["script"], Done(message="Backed up"), actor=ANN, request_id=None)
    assert after.state == "completed"
