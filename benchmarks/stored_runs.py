"""Fills a database with a year of varied runs, for the benchmarks that need many.

A real run of each outcome is copied, and each copy gets its own task, words, people, chat and times. Half of the runs
are in one chat, a third are one person's, and one in five is in Chinese.
"""

import asyncio
import hashlib
import json
import logging
import random
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from handrail import Action, App, Run
from handrail.storage import migrations
from handrail.storage.records.runs import Origin
from handrail.storage.store import Store
from handrail.testing import ManualClock

NOW = ManualClock().now()
"""When the newest run was started. A `ManualClock` starts here too."""
DAY = 86_400
YEAR = 365 * DAY
BUSY_CHAT, QUIET_CHAT = "telegram:-1001", "telegram:-1002"
BUSY_PERSON, QUIET_PERSON = "telegram:1", "telegram:2"
"""The quiet person starts one run in 10,000, always in the quiet chat."""
REVIEWERS = "reviewer"

OUTCOMES = {"completed": 9300, "failed": 300, "stopped": 200, "closed": 160, "review": 30, "question": 5, "blocked": 5}
"""How many of 10,000 runs have each."""
TASKS = {"refund": 30, "deploy": 15, "sync_invoices": 15, "backup": 10, "newsletter": 10, "退款": 15, "对账": 5}
FIRST_NAMES = ["ann", "bob", "carla", "dev", "emma", "farid", "grace", "hugo", "ines", "jon", "kim", "lena", "mo"]
SERVICES = ["api", "billing", "checkout", "search", "web", "worker"]
REASONS = ["arrived broken", "wrong size", "never delivered", "charged twice", "changed their mind"]
SURNAMES, GIVEN_NAMES = "王李张刘陈杨黄赵吴周", "伟芳娜敏静丽强磊军洋勇艳杰"
EVENTS_A_RUN = 16
_COPIED = ("runs", "run_data", "events", "calls", "actions", "reviews", "audiences")
_PLANNED = "id, original, task, goal, input, receipt, requester, chat, origin, began, ended"

app = App()


async def _pay(action: Action, is_lost: bool) -> dict[str, str]:
    if is_lost:
        raise TimeoutError
    return {"id": "re_1"}


@app.task("A run that ends as {outcome}")
async def original(run: Run, outcome: str) -> None:
    if outcome == "failed":
        raise ConnectionError("The ERP refused the connection")
    if outcome == "review":
        await run.review("send", {"subject": "This month's news"}, by=REVIEWERS)
    if outcome in ("question", "stopped", "closed"):
        await run.ask("confirm", "Shall I go on?", bool)
    await run.act("pay", _pay, outcome == "blocked")


async def filled(folder: Path, count: int = 1_000_000) -> Path:
    """Returns a database of that many runs, all indexed. It is made only if the folder has none in today's format."""
    version = hashlib.sha256("".join([*migrations.scripts(), Path(__file__).read_text()]).encode()).hexdigest()[:8]
    database, draft = folder / f"runs-{count}-{version}.db", folder / "draft.db"
    if not database.exists():
        folder.mkdir(parents=True, exist_ok=True)
        for left_over in folder.glob("draft.db*"):
            left_over.unlink()
        await _store_originals(draft)
        await asyncio.to_thread(_copy_originals, draft, count)
        async with Store.open(draft):  # which indexes them, as it does after an upgrade
            pass
        draft.rename(database)
    return database


async def fill_in_first_format(database: Path, count: int) -> None:
    """Makes a database as the first release would have left it. Each run has a card and two messages in its chat."""
    await _store_originals(originals := database.with_name("originals.db"))
    with closing(sqlite3.connect(database)) as db, db:
        db.executescript(migrations.scripts()[0])
        db.executescript(f"PRAGMA application_id = {migrations.APPLICATION_ID}; PRAGMA user_version = 1")
        db.execute("ATTACH ? AS today", [str(originals)])
        for table in _COPIED:
            columns = ", ".join(f'"{name}"' for name in _columns(db, table))
            db.execute(f"INSERT INTO main.{table} SELECT {columns} FROM today.{table}")
    await asyncio.to_thread(_copy_originals, database, count)
    with closing(sqlite3.connect(database)) as db:
        db.executescript("""
            INSERT INTO cards (run_id, chat, ref) SELECT id, chat, id FROM runs;
            INSERT INTO links (chat, thread, ref, run_id, at) SELECT chat, '', id * 2 + column1, id, created_at
                FROM runs CROSS JOIN (VALUES (0), (1));
            PRAGMA journal_mode = WAL""")


async def _store_originals(database: Path) -> None:
    logging.disable()  # the runs that fail are meant to
    async with app.open(database, clock=ManualClock()) as runtime:
        for outcome in OUTCOMES:
            await runtime.wait(run := await runtime.start("original", {"outcome": outcome}))
            if control := {"stopped": runtime.stop, "closed": runtime.close}.get(outcome):
                await control(run)
                await runtime.wait(run)
    logging.disable(logging.NOTSET)


def _copy_originals(database: Path, count: int) -> None:
    with closing(sqlite3.connect(database)) as db, db:
        db.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -500000")
        db.execute(f"CREATE TEMP TABLE plan ({_PLANNED})")
        db.executemany(f"INSERT INTO plan VALUES ({', '.join('?' * len(_PLANNED.split()))})", _plan(count))
        db.execute("DELETE FROM notices")
        for table in _COPIED:
            owner, changed = "id" if table == "runs" else "run_id", _changed(table)
            db.execute(f"CREATE TEMP TABLE originals AS SELECT * FROM {table}")
            db.execute(f"DELETE FROM {table}")
            values = ", ".join(changed.get(name, f'it."{name}"') for name in _columns(db, table))
            db.execute(
                f"INSERT INTO {table} SELECT {values} FROM plan CROSS JOIN originals AS it ON it.{owner} = original"
            )
            db.execute("DROP TABLE originals")


def _columns(db: sqlite3.Connection, table: str) -> list[str]:
    return [name for (name,) in db.execute("SELECT name FROM pragma_table_info(?, 'main')", [table])]


def _changed(table: str) -> dict[str, str]:
    """Returns SQL for the columns in which a copy differs from `it`, its original."""
    event = f"plan.id * {EVENTS_A_RUN} + it.{{}} % {EVENTS_A_RUN}"
    times = dict.fromkeys(("at", "asked_at", "started_at", "state_since", "active_at"), "ended")
    receipt = "iif(it.receipt IS NULL, NULL, plan.receipt)"
    own = {
        "runs": {name: f"plan.{name}" for name in ("id", "task", "goal", "requester", "chat", "origin")}
        | {"starter": "plan.requester", "created_at": "began", "wake_at": "NULL", "unindexed": "1"}
        | {"timed_as": "iif(timed_as IS NULL, NULL, plan.task)", "worked": "ended - began"},
        "run_data": {"input": "plan.input"},
        "events": {"id": event.format("id"), "at": "iif(kind = 'accepted', began, ended)"}
        | {"actor": "iif(actor = '', '', plan.requester)"},
        "actions": {"receipt": receipt, "brief": receipt},
        "reviews": {"id": "printf('%012x', plan.id)", "question_id": event.format("question_id")}
        | {"barred": "json_array(plan.requester)"},
    }
    return {"run_id": "plan.id"} | times | own.get(table, {})


def _plan(count: int) -> Iterator[tuple[Any, ...]]:
    chance = random.Random(0)
    originals = chance.choices(range(1, len(OUTCOMES) + 1), list(OUTCOMES.values()), k=count)
    tasks = chance.choices(list(TASKS), list(TASKS.values()), k=count)
    origin = json.dumps(Origin(chat="CHAT").model_dump())
    for number, original, task in zip(range(1, count + 1), originals, tasks, strict=True):
        requester = BUSY_PERSON if chance.random() < 1 / 3 else f"telegram:{chance.randrange(100, 600)}"
        chat = BUSY_CHAT if chance.random() < 1 / 2 else f"telegram:-{chance.randrange(2000, 7000)}"
        requester, chat = (QUIET_PERSON, QUIET_CHAT) if number % 10_000 == 77 else (requester, chat)
        began = NOW - YEAR * (1 - number / count)
        ended = min(began + chance.expovariate(1 / (3 * DAY if chance.random() < 0.02 else 60)), NOW)
        goal, *values = _words(task, number, chance)
        inputs, receipt = (json.dumps(value, ensure_ascii=False) for value in values)
        yield number, original, task, goal, inputs, receipt, requester, chat, origin.replace("CHAT", chat), began, ended


def _words(task: str, number: int, chance: random.Random) -> tuple[str, dict[str, Any], dict[str, Any]]:
    """Returns a goal, inputs and a receipt. The order of a refund is ORD-N and its receipt re_N, where N is its id."""
    order, amount, size = f"ORD-{number}", chance.randrange(5, 500), chance.randrange(10_000)
    paid, sha = {"id": f"re_{number}", "status": "succeeded", "amount": amount}, f"{chance.getrandbits(40):010x}"
    match task:
        case "refund":
            email = f"{chance.choice(FIRST_NAMES)}{size}@example.com"
            inputs = {"order": order, "amount": amount, "email": email, "reason": chance.choice(REASONS)}
            return f"Refund {amount} on order {order}", inputs, paid
        case "退款":
            name = chance.choice(SURNAMES) + chance.choice(GIVEN_NAMES)
            return f"给客户{name}的订单{order}退款{amount}元", {"order": order, "customer": name}, paid
        case "对账":
            return f"核对第{size}批发票", {"batch": size}, {"matched": amount, "status": "succeeded"}
        case "deploy":
            version, service = f"v{size // 1000}.{size // 20 % 50}.{size % 20}", chance.choice(SERVICES)
            inputs = {"service": service, "version": version, "env": chance.choice(["staging", "production"])}
            return "Deploy {service} {version} to {env}".format(**inputs), inputs, {"commit": sha}
        case "sync_invoices":
            return f"Sync {amount} invoices to the ERP", {"count": amount}, {"batch": f"INV-{number}"}
        case "backup":
            return f"Back up the {chance.choice(SERVICES)} database", {}, {"snapshot": sha, "megabytes": size}
    return f"Send newsletter {size} to customers", {"issue": size}, {"message": sha, "status": "succeeded"}
