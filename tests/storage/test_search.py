"""Search gives the same answers before and after the index has caught up, so most tests ask both times."""

import json
import random
from collections import Counter
from functools import partial

import pytest
from pydantic import SecretStr

from handrail import Run
from handrail.storage import secrets
from handrail.storage.records.runs import Origin, Reason, RunData, State
from handrail.storage.search_indexer import INDEX_EVERY
from handrail.storage.store import Store
from handrail.storage.tables import retention, runs, search, search_index
from handrail.storage.tables.search import Filter, Scope

DAY = 86_400
NOW = 1_800_000_000


@pytest.fixture
async def store(database):
    async with Store.open(database) as store:
        yield store


def add(tx, goal="", *, inputs=None, task="job", requester="ann", chat=None, now=NOW):
    data = RunData(input=json.dumps(inputs or {}), input_digest="")
    origin = chat and Origin(chat=chat)
    values = {"task": task, "goal": goal, "requester": requester, "code_digest": "", "turn_limit": 1}
    return runs.create(tx, origin=origin, data=data, now=now, **values)


def move(tx, run_id, state, at):
    runs.change_state(tx, runs.get(tx, run_id), state, state_since=at, reason=Reason(cause="error"))


def ids(tx, words="", scope=None, **wanted):
    return [run.id for run in search.find(tx, scope, Filter(words, **wanted), 100)]


async def found(store, *searches):
    def each(tx):
        return [ids(tx, words) for words in searches]

    before = await store.read(each)
    await store.write(partial(search_index.catch_up, most=1000))
    assert await store.read(each) == before
    return before


async def entries(store):
    return await store.read(lambda tx: tx.column("SELECT terms FROM search_entries"))


TEXTS = {
    "Refund order ORD-1002": (
        ["refunds", "REFUNDED orders", "ord-1002", "1002", "ＯＲＤ１００２"],
        ["ORD-1003", "fund"],
    ),
    "Deploy v2.3.1 to production": (["v2.3.1", "2.3.1", "deploying v2", "deployed"], ["v2.1.3", "v3.2", "product"]),
    "Receipt re_8841 for Ann's café": (["re_8841", "8841", "ann cafe", "CAFÉ"], ["re_884", "ch_8841"]),
    "Write to ann@example.com and bob@test.org": (["Ann@Example.com", "example.com", "bob"], ["ann@test.org"]),
    "给客户张伟办理退款1009元，订单A17": (
        ["退款", "款", "张伟 1009", "客户退款", "订单a17"],
        ["款退", "退货", "订单A18"],
    ),
    "Stopped copying 3 statuses; follow up": (["stop copies status", "copied", "follow-up"], ["stop 4"]),
    "Commit 3f9a2c7": (["3F9A2C7"], ["3", "f"]),
}


async def test_words_are_found_whatever_their_case_width_or_ending_and_identifiers_exactly(store):
    for goal, (hits, misses) in TEXTS.items():
        run_id = await store.write(partial(add, goal=goal))
        results = dict(zip(hits + misses, await found(store, *hits, *misses), strict=True))
        assert [words for words, result in results.items() if run_id in result] == hits


async def test_what_is_typed_is_never_query_syntax(store):
    await store.write(partial(add, goal="cats or dogs, not mice", chat="here"))
    await store.write(partial(add, goal="cats"))
    literal = ["cats OR dogs", "cats NOT mice", '"dogs', "dogs*", "(dogs) & !cats | ", "dogs\0'", "^dogs \\ \ud800"]
    assert await found(store, *literal) == [[1]] * len(literal)
    own_term = search_index.of_name(search_index.CHAT, "here")
    hopeless = ["*", '""', "%", "?", "terms:cats", "NEAR(cats dogs)", own_term, "x" * 5000, "y " * 5000]
    assert await found(store, *hopeless) == [[]] * len(hopeless)


async def test_inputs_are_searched_as_the_text_that_was_given(store):
    inputs = {"order": 1017, "note": 'first\nsecond "退款"', "error": None, "to": ["a@b.co"]}
    await store.write(partial(add, inputs=inputs, task="sync_invoices"))
    assert await found(store, "order 1017", "second 退款", "a@b.co invoice", "error", "null") == [[1]] * 3 + [[]] * 2


@pytest.mark.slow
async def test_every_receipt_of_a_long_run_is_found_together_with_its_other_words(app, database, clock, monkeypatch):
    monkeypatch.setattr(search, "COMMON_IN_RECEIPTS", 3)

    @app.task("Pay the suppliers")
    async def pay(run: Run, count: int) -> str:
        for number in range(count):
            await run.act("pay", lambda _, n: {"id": f"re_{n}", "bank": "old" if n < 50 else "new"}, number)
        return "Balanced"

    async with app.open(database, clock=clock) as runtime:
        for count in (70, 2):
            await runtime.wait(await runtime.start("pay", {"count": count}))
    async with Store.open(database) as store:
        searches = ["re_1", "re_20 supplier", "re_3 re_40 re_69", "re_20 old", "balanced", "re_70", "re_20 tax"]
        assert await found(store, *searches) == [[2, 1], [1], [1], [1], [2, 1], [], []]
        assert await store.read(lambda tx: ids(tx, "re_20", Scope(requester="someone else"))) == []
        assert await store.read(lambda tx: search.count(tx, None, Filter("re_1"), 10)) == 2
        await store.write(partial(retention.runs_ended_before, moment=clock.now() + 1, limit=10))
        assert (await found(store, "re_20", "suppliers"), await entries(store)) == ([[], []], [])


async def test_a_receipt_and_an_audience_that_come_while_the_run_stays_running_are_found(store):
    run_id = await store.write(add)
    await store.write(search_index.catch_up)
    await store.write(lambda tx: runs.add_audience(tx, run_id, "legal"))
    await store.write(lambda tx: runs.update(tx, run_id, goal="Renamed"))
    assert await store.read(lambda tx: ids(tx, "renamed", Scope(audiences=["legal"]))) == [run_id]


async def test_secrets_never_enter_the_index(app, database, clock):
    @app.task("Call {url}")
    async def call(run: Run, url: str, password: str) -> None:
        await run.act("call", lambda _: {"echo": "zq7registered", "hidden": SecretStr("zq7typed"), "token": "zq7named"})

    with secrets.known(["zq7registered"]):
        async with app.open(database, clock=clock) as runtime, Store.open(database) as store:
            inputs = {"url": "https://me:zq7inurl@shop.example/pay?key=zq7query", "password": "zq7input"}
            await runtime.wait(await runtime.start("call", inputs))
            assert await found(store, "shop.example echo", "secret") == [[1], []]
            assert "zq7" not in "".join(await entries(store))


@pytest.mark.parametrize(("delay", "indexed"), [(3600, 10), (0, 11)])
async def test_running_runs_are_indexed_later_than_others_and_found_meanwhile(store, monkeypatch, delay, indexed):
    def add_running(tx):
        runs.change_state(tx, runs.get(tx, add(tx, "walrus")), State.RUNNING)

    monkeypatch.setattr("handrail.storage.search_indexer.INDEX_RUNNING_AFTER", delay)
    await store.write(add_running)
    await store.write(lambda tx: [add(tx) for _ in range(10)])
    for _ in range(INDEX_EVERY):
        await store.write(lambda tx: None)
    assert (len(await entries(store)), await found(store, "walrus")) == (indexed, [[1]])


async def test_the_index_catches_up_by_itself_and_when_the_database_is_next_opened(database):
    def unindexed(tx):
        return tx.value("SELECT count(*) FROM runs WHERE unindexed = 1")

    async with Store.open(database) as store:
        for _ in range(INDEX_EVERY):
            await store.write(add)
        assert await store.read(unindexed) <= INDEX_EVERY / 2
        await store.write(lambda tx: [add(tx) for _ in range(100)])
    async with Store.open(database) as store:
        assert await store.read(unindexed) == 0


@pytest.mark.slow
async def test_any_mix_of_scope_and_filter_finds_what_reading_every_run_would(store, monkeypatch):
    chance, people, states = random.Random(1), ["ann", "bob", "cy"], [State.QUEUED, State.FAILED, State.COMPLETED]
    known = {}

    def moment():
        return NOW + chance.choice([100, DAY, 400 * DAY]) * chance.uniform(-1, 1)

    def fill(tx):
        for number in range(150):
            if number % 50 == 49:
                runs.skip_ids(tx, 40_000) if tx.is_sqlite else tx.rows("SELECT setval('runs_id_seq', ?)", number * 800)
            words, chat, role = chance.sample(["red", "green", "blue"], 2), chance.choice("xyz"), chance.choice("lm")
            facts = {"task": chance.choice("pq"), "requester": chance.choice(people), "now": moment()}
            run_id = add(tx, " ".join(words), chat=chat, **facts)
            runs.add_audience(tx, run_id, role)
            known[run_id] = words, chat, role
        for share in (100, 20):
            search_index.catch_up(tx, 1000)
            for run_id in chance.sample(sorted(known), share):
                move(tx, run_id, chance.choice(states), moment())

    def fits(run, scope, wanted):
        words, chat, role = known[run.id]
        return (
            (not scope or chat in scope.chats or run.requester == scope.requester or role in scope.audiences)
            and set(wanted.words.split()) <= set(words)
            and run.state in (wanted.states or State)
            and run.task in (wanted.tasks or "pq")
            and wanted.requester in (None, run.requester)
            and (wanted.since or 0) <= run.state_since < (wanted.until or 2 * NOW)
            and (wanted.started_since or 0) <= run.created_at < (wanted.started_until or 2 * NOW)
        )

    def compare(tx):
        every, matched = runs.newest(tx, 1000), 0
        for _ in range(150):
            parts = {"words": chance.choice(["red", "blue green"]), "states": chance.sample(states, 2), "tasks": ["p"]}
            parts |= {"requester": "bob"} | {n: moment() for n in ("since", "until", "started_since", "started_until")}
            wanted = Filter(**dict(chance.sample(sorted(parts.items()), chance.randrange(4))))
            scope = chance.choice([None, None, Scope(), Scope(["x", "y"]), Scope(["z"], "ann", ["l"])])
            expected, before = [run for run in every if fits(run, scope, wanted)], chance.choice(every).id
            assert search.find(tx, scope, wanted, 7) == expected[:7]
            assert search.find(tx, scope, wanted, 7, oldest_first=True) == expected[::-1][:7]
            assert search.find(tx, scope, wanted, 99, before=before) == [r for r in expected if r.id < before][:99]
            assert search.count(tx, scope, wanted, 30) == min(len(expected), 30)
            by_state = Counter(run.state for run in expected)
            assert search.states_of_newest(tx, scope, wanted, len(every)) == by_state
            for most in (2, 20, search.MOST_READ_FOR_STATES + 1):
                assert search.count_by_state(tx, scope, wanted, most) == {s: min(n, most) for s, n in by_state.items()}
            matched += bool(expected)
        return matched

    await store.write(fill)
    assert await store.read(compare) > 75
