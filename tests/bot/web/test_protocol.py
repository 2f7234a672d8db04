"""The server speaks HTTP as clients expect, and enforces what its OpenAPI document says."""

import asyncio
import gzip
import io
import re
import zlib

import aiohttp
import pytest

from handrail import Run
from tests.support.api import TOKENS, Client
from tests.support.chats import COLLEAGUE, OPERATOR
from tests.support.console import Site
from tests.support.refusals import exported, refused

BEARER = {"Authorization": f"Bearer {TOKENS['ci']}"}
START = '{"task": "ship", "inputs": {"to": "Zoë"}}'


@pytest.fixture(autouse=True)
def tasks(app):
    @app.task("Ship to {to}")
    async def ship(run: Run, to: str = "") -> None:
        await run.wait_for("picked")

    @app.task("Pay", started_by="finance")
    async def pay(run: Run) -> None: ...


async def send(api, method, path, data=None, **headers):
    headers = BEARER | {name.replace("_", "-"): value for name, value in headers.items()}
    data = io.BytesIO(data) if isinstance(data, bytes) else data
    async with api.session.request(method, await api.url(path), data=data, headers=headers) as response:
        return response.status, response.headers, await response.text()


async def test_every_route_says_which_methods_it_takes(api):
    await api.start()
    reads, writes = "GET, HEAD, OPTIONS", "OPTIONS, POST"
    for path, allowed in {
        "/v1/runs": f"{reads}, POST",
        "/v1/runs/R1/stop": writes,
        "/v1/runs/R1/events/stream": reads,
        "/v1/openapi.json": reads,
        "/healthz": reads,
        "/metrics": reads,
        "/console/assets/live.js": reads,
        "/console/sign-out": writes,
    }.items():
        for method, expected in {"DELETE": 405, "OPTIONS": 204, "HEAD": 200 if "GET" in allowed else 405}.items():
            status, headers, _ = await send(api, method, path)
            assert (status, headers.get("Allow")) == (expected, None if expected == 200 else allowed), (method, path)
    assert "takes OPTIONS, POST" in (await api.get("/runs/R1/stop"))["message"]
    status, headers, _ = await send(api, "GET", "/console/")
    assert (status, headers["WWW-Authenticate"]) == (401, "Cookie")


async def test_bodies_are_read_as_clients_send_them(api):
    body, bare = START.encode(), zlib.compressobj(wbits=-15)
    for path, data, headers in [
        ("/v1/runs/", body, {"Authorization": f"bearer  {TOKENS['ci']}"}),
        ("/v1/runs", START.encode("utf-8-sig"), {"Content_Type": "application/json; charset=ISO-8859-1"}),
        ("/v1/runs", START.encode("utf-16"), {"Content_Type": "application/x-www-form-urlencoded"}),
        ("/v1/runs", gzip.compress(body[:9]) + gzip.compress(body[9:]), {"Content_Encoding": "GZIP"}),
        ("/v1/runs", zlib.compress(body), {"Content_Encoding": "deflate"}),
        ("/v1/runs", bare.compress(body) + bare.flush(), {"Content_Encoding": "deflate"}),
    ]:
        status, _, answer = await send(api, "POST", path, data, **headers)
        assert status == 201 and "Ship to Zoë" in answer, (headers, answer)
    for number, empty in enumerate([None, b"\r\n", b"null"], 1):
        assert (await send(api, "POST", f"/v1/runs/R{number}/stop", empty))[0] == 202
    assert "several times" in (await api.get("/runs?state=failed&state=blocked"))["message"]


async def test_each_limit_status_and_header_in_the_document_is_the_one_enforced(api):
    document = await api.get("/openapi.json")
    start, about = document["paths"]["/v1/runs"]["post"], document["info"]["description"]

    def number(pattern, text):
        return int(re.search(pattern, text)[1].replace(",", ""))

    most_bytes = number("at most ([0-9,]+) bytes", start["requestBody"]["description"])
    longest_key = "k" * start["parameters"][0]["schema"]["maxLength"]
    full = START.encode().ljust(most_bytes)
    assert (await send(api, "POST", "/v1/runs", full, Idempotency_Key=longest_key))[0] == 201
    for expected, words, data, headers in [
        (400, f"1 to {len(longest_key)}", START, {"Idempotency_Key": longest_key + "k"}),
        (400, "not valid gzip", gzip.compress(full)[:-20], {"Content_Encoding": "gzip"}),
        (401, "Bearer", START, {"Authorization": "Basic YTpi"}),
        (403, "finance", '{"task": "pay"}', {}),
        (413, f"{most_bytes:,} bytes", full + b" ", {}),
        (413, f"{most_bytes:,} bytes", gzip.compress(full + b" "), {"Content_Encoding": "gzip"}),
        (415, "gzip or deflate", START, {"Content_Encoding": "br"}),
        (415, "charset is gbk", START.replace("ë", "伊").encode("gbk"), {"Content_Type": "text/plain; charset=gbk"}),
        (422, "another request", '{"task": "ship"}', {"Idempotency_Key": longest_key}),
    ]:
        status, given, answer = await send(api, "POST", "/v1/runs", data, **headers)
        assert status == expected and words in answer, answer
        assert str(status) in start["responses"]
        for name, header in document["components"]["responses"][str(status)]["headers"].items():
            assert given[name] == header["schema"]["const"]

    line = number("have ([0-9,]+) bytes", about)
    assert [(await send(api, "GET", "/v1/runs", Padding="x" * size))[0] for size in (line - 20, line + 1)] == [200, 400]
    await api.start()
    value = document["components"]["schemas"]["Evidence"]["properties"]["value"]
    most = number("([0-9,]+) bytes", value["description"]) - len('""')
    assert [(await api.report("evidence", "R2", name="a", value="x" * n))["http"] for n in (most, most + 1)] == [
        200,
        422,
    ]


async def test_a_key_in_use_says_when_to_try_again(api, monkeypatch):
    await api.url("/")
    begun, may_end, start = asyncio.Event(), asyncio.Event(), api.chat.runtime.start

    async def slowly(*arguments, **options):
        begun.set()
        await may_end.wait()
        return await start(*arguments, **options)

    monkeypatch.setattr(api.chat.runtime, "start", slowly)
    first = asyncio.create_task(send(api, "POST", "/v1/runs", START, Idempotency_Key="a"))
    await begun.wait()
    status, headers, answer = await send(api, "POST", "/v1/runs", START, Idempotency_Key="a")
    may_end.set()
    assert (status, headers["Retry-After"], (await first)[0]) == (429, "1", 201) and "one request at a time" in answer


async def test_a_delivery_that_slack_did_not_sign_is_challenged_and_on_record(slack):
    async with aiohttp.ClientSession() as session:
        api = Client(slack, session)
        slack.settings["slack"] = slack.fake.settings("http://127.0.0.1")
        status, headers, _ = await send(api, "POST", "/slack/events", "{}", Content_Type="application/json")
        assert (status, headers["WWW-Authenticate"]) == (401, "Signature")
        assert (await send(api, "GET", "/slack/events"))[1]["Allow"] == "OPTIONS, POST"
    assert await refused(slack.store) == ["webhook deliver wrong_signature 1"]


async def test_refused_callers_and_visitors_are_on_record(api):
    chat, site = api.chat, Site(api.chat)
    chat.settings["http"]["tokens"] = TOKENS
    await api.start()
    await api.post("/runs", {"task": "pay"}, key="a")
    await api.post("/runs", {"task": "pay"}, key="a")
    await api.post("/runs/R1/stop", token="other")
    await api.post("/reports/R1/done", token="other")
    await api.get("/runs/R9")
    await api.start(**{"for": "telegram:999"})
    for token in ("hunter2", "hunter3", None):
        await api.get("/runs", token)
    await exported(chat.store)
    colleague, operator = [await site.signed_in(person) for person in (COLLEAGUE, OPERATOR)]
    assert [(await colleague.get(path)).status for path in ("/runs/R1", "/runs/R9")] == [404, 404]
    visitor = site.browser()
    assert [(await visitor.get(path)).status for path in ("/", "/sign-in?pass=hunter2")] == [401, 401]
    listed = (await operator.get("/runs/R1")).section("refused")
    for browser in site.browsers:
        await browser.session.close()

    assert await refused(chat.store, "person way tried run reason acting_for attempts") == [
        "token:ci api run no_role 1",
        "token:other api stop R1 hidden_run 1",
        "token:other api report R1 not_its_reporter 1",
        "token:ci api report for_a_stranger telegram:999 1",
        f"{chat.fake.person(COLLEAGUE)} console view R1 hidden_run 1",
        "api list wrong_token 2",
        "api list no_token 1",
        "console sign_in wrong_token 1",
    ]
    rows = await exported(chat.store)
    assert {row["place"] for row in rows} == {"127.0.0.1"} and "hunter" not in str(rows)
    assert "token:other tried “stop”, but may not see this run" in listed
