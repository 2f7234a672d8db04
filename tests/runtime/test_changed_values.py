"""A value that comes back from its JSON as something else is reported once, by its call and its field."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from enum import StrEnum
from math import nan
from pathlib import Path
from typing import Annotated, Any
from uuid import UUID
from zoneinfo import ZoneInfo

import pytest
from pydantic import AfterValidator, BaseModel, Field, PrivateAttr
from typing_extensions import TypedDict

from handrail import Evidence
from handrail.runtime.values.codec import codec_for

BERLIN = datetime(2027, 3, 27, 9, tzinfo=ZoneInfo("Europe/Berlin"))


class Tier(StrEnum):
    GOLD = "gold"


class Payment(BaseModel):
    id: int = 1


class CardPayment(Payment):
    last4: str = "4242"


@dataclass
class Point:
    x: Any


@dataclass
class Place(Point):
    name: str


class Order(BaseModel):
    payment: Payment = Payment()
    cost: int = Field(default=0, exclude=True)
    owner: str = Field(default="", serialization_alias="ownerName")
    score: float | None = None
    _account: str = PrivateAttr(default="")


class Row(TypedDict):
    id: int


def with_account():
    order = Order()
    order._account = "acct"
    return order


def changes(annotation, value):
    found = []
    codec_for(annotation).round_trip(value, found.extend)
    return [f"{change.field} {change.what}".strip() for change in found]


@pytest.mark.parametrize(
    ("annotation", "value", "expected"),
    [
        (Any, {"body": b"hi"}, "body goes from bytes to base64 text"),
        (dict, {"a": [{"b": (1,)}]}, "a[].b goes from tuple to list"),
        (Any, {1}, "goes from set to list"),
        (dict, {"by_id": {1: "a"}}, "a key of by_id goes from int to str"),
        (Any, {"ann@example.com": Decimal(1)}, "[] goes from Decimal to str"),
        (Any, [Tier.GOLD], "[] goes from Tier to str"),
        (Any, defaultdict(list), "goes from defaultdict to dict"),
        (Any, Payment(), "goes from Payment to dict"),
        (Any, (n for n in [1]), "goes from an iterator to list"),
        (set, {UUID(int=1)}, "[] goes from UUID to str"),
        (Point, Point(Path("a")), "x goes from PosixPath to str"),
        (str | date, date(2027, 1, 1), "goes from date to str"),
        (datetime, BERLIN, "loses its time zone"),
        (set[datetime], {BERLIN}, "[] loses its time zone"),
        (Payment, CardPayment(), "goes from CardPayment to Payment, without last4"),
        (Point, Place(1, "a"), "goes from Place to Point, without name"),
        (Order, Order(payment=CardPayment()), "payment goes from CardPayment to Payment, without last4"),
        (Order, Order(cost=5), "cost comes back with another value"),
        (Order, Order(owner="Ann"), "owner comes back with another value"),
        (Order, Order(score=nan), "score goes from float to None"),
        (Order, with_account(), "_account comes back with another value"),
        (Row, {"id": 1, "total": 2}, "total is dropped"),
        (Annotated[int, AfterValidator(lambda n: n * 100)], 1, "comes back with another value"),
        (list[str], ["caf\udce9"], "[] is not valid Unicode, and comes back with U+FFFD in it"),
        (Any, [{"a": b"" if n == 3000 else n} for n in range(5000)], "[].a goes from bytes to base64 text"),
    ],
    ids=lambda value: value if isinstance(value, str) and value.isprintable() else "",
)
def test_a_change_is_found(annotation, value, expected):
    assert changes(annotation, value) == [expected]


def test_what_is_kept_or_was_asked_for_is_no_change():
    kept = [
        (Any, {"a": [1, 2.5, None, True, "é\0", nan, 10**30]}),
        (dict[int, tuple[bytes, Decimal, Tier, Path, set[UUID]]], {1: (b"\xff", 1, "gold", "a", {UUID(int=1)})}),
        (list[datetime], [BERLIN.astimezone(zone) for zone in (UTC, ZoneInfo("UTC"), timezone(timedelta(hours=1)))]),
        (list[float], (n for n in [1, 2])),
        (Order, {"payment": {"id": "2"}}),
        (CardPayment | Payment, CardPayment()),
    ]
    assert [changes(*each) for each in kept] == [[]] * len(kept)


async def test_each_warning_names_the_task_the_call_the_field_and_the_fix_once(app, runtime, caplog):
    seen = []

    def due() -> datetime:
        return BERLIN

    async def item(run, number):
        await run.step("fetch", lambda: {"body": b"private"})

    @app.task("Mail")
    async def mail(run, options: dict):
        await run.each("all", range(4), item)
        for name in "abcdef":
            await run.step(f"size of {name}", lambda: (1, 2))
        got = [await run.act("send", lambda action: {"id": UUID(int=1)}), await run.observe("due", due)]
        seen.append([*got, await run.verify("sent", lambda: Evidence({"total": Decimal(7)}))])
        await run.wait_for("go")
        return {"tier": Tier.GOLD}

    for _ in range(2):
        await runtime.wait(run := await runtime.start("mail", {"options": {"tags": {"a"}}}))
        await runtime.signal(run, "go", {"day": date(2027, 1, 1)})
        assert (await runtime.wait(run)).result == {"tier": "gold"}
    assert seen == [[{"id": str(UUID(int=1))}, BERLIN, {"total": "7"}]] * 4
    said = sorted(line.removeprefix("In the task mail, the value of ") for line in caplog.messages)
    assert [line.partition(". ")[0].replace(" comes back changed", "") for line in said] == [
        "action 'send': id goes from UUID to str",
        "check 'sent': total goes from Decimal to str",
        "input 'options': tags goes from set to list",
        "its result: tier goes from Tier to str",
        "observation 'due': it loses its time zone",
        "signal 'go': day goes from date to str",
        "step 'all/fetch': body goes from bytes to base64 text",
        *(f"step 'size of {name}': it goes from tuple to list" for name in "abc"),
    ]
    assert "Annotate it" in said[0] and "plain JSON" in said[1] and "astimezone" in said[4]
    assert "private" not in caplog.text


class Upload(BaseModel, frozen=True):
    body: bytes
    parts: list[bytes] = []


async def test_a_models_bytes_are_kept_whatever_they_are(app, runtime, caplog):
    given, seen = Upload(body=b"\xff\x00", parts=[b"text", b"handrail.base64:aGk=", b"\xe4"]), []

    def upload(action, sent) -> tuple[Upload, bytes]:
        return sent, b"\xff"

    @app.task("Upload")
    async def send(run):
        seen.append(await run.act("upload", upload, given))
        await run.wait_for("go")

    await runtime.wait(run := await runtime.start("send"))
    await runtime.signal(run, "go")
    assert (await runtime.wait(run)).state == "completed"
    assert (seen, caplog.messages) == ([(given, b"\xff")] * 2, [])
    assert codec_for(Upload).encode(Upload(body=b"hi")) == '{"body":"hi","parts":[]}'
