import asyncio
import io
import json

import pytest
from openapi_schema_validator import validate as validate_answer
from openapi_spec_validator import validate
from prometheus_client.parser import text_string_to_metric_families

from handrail import Run
from tests.support.api import TOKENS
from tests.support.chats import OPERATOR


@pytest.fixture(autouse=True)
def tasks(app):
    @app.task("Ship order {order}")
    async def ship(run: Run, order: int) -> str:
        return await run.wait_for("picked")

    @app.task("Pay", started_by="finance")
    async def pay(run: Run) -> None:
        await run.review("sure", "Pay", by="requester")


async def ship(api, order=1, **how):
    return await api.post("/runs", {"task": "ship", "inputs": {"order": order}}, **how)


@pytest.mark.slow
async def test_start_signal_and_read_and_each_answer_fits_the_document(api):
    document = await api.get("/openapi.json", token=None)
    assert document.pop("http") == 200 and validate(document) is None
    started = await api.post("/runs", {"task": "ship", "inputs": {"order": "7"}, "chat": api.chat.group})
    assert (started["http"], started["id"], started["requester"]) == (201, "R1", "token:ci")
    await api.post("/runs/R1/signal", {"name": "picked", "value": "box 3"})
    await api.chat.settle("R1")
    assert "box 3" in api.chat.fake.posts[-1].text and (await api.get("/runs/R1"))["result"] == "box 3"
    first = await api.get("/runs/R1/events?limit=1")
    rest = await api.get(f"/runs/R1/events?after={first['next']}")
    assert (first["events"][0]["kind"], rest["events"][-1]["kind"], rest["next"]) == ("accepted", "completed", None)
    await api.start()
    for path in ("/runs", "/runs/{run}", "/runs/{run}/events"):
        schema = document["paths"][f"/v1{path}"]["get"]["responses"]["200"]["content"]["application/json"]["schema"]
        validate_answer(await api.get(path.format(run="R2")), schema | {"components": document["components"]})
    assert not [path for path in document["paths"] if path.endswith(("approve", "reject", "answer"))]


async def test_a_token_is_limited_to_its_own_runs_unless_it_has_a_role(api):
    for order in range(5):
        await ship(api, order, token="other" if order == 2 else "ci")
    await api.start()
    pages = [await api.get("/runs?limit=2&task=ship")]
    pages.append(await api.get(f"/runs?limit=2&task=ship&before={pages[0]['next']}"))
    assert [([run["id"] for run in page["runs"]], page["next"]) for page in pages] == [
        (["R5", "R4"], 4),
        (["R2", "R1"], None),
    ]
    for path in ("/runs/R1", "/runs/R1/events", "/runs/R1/events/stream"):
        assert (await api.get(path, "other"))["error"] == "unknown_run"
    for path, body in [("/runs/R1/stop", {}), ("/runs/R1/signal", {"name": "picked"}), ("/reports/R6/done", {})]:
        assert (await api.post(path, body, token="other"))["http"] == 404
    assert (await api.post("/reports/R6/done", token="admin"))["error"] == "not_its_reporter"
    assert len((await api.get("/runs", "admin"))["runs"]) == 6
    assert (await api.post("/runs/R1/stop", token="admin"))["http"] == 202
    assert (await api.post("/runs/R6/stop"))["state"] == "stopping"
    await api.chat.settle("R1")
    assert [run["id"] for run in (await api.get("/runs?state=stopped"))["runs"]] == ["R1"]


async def test_what_a_tokens_run_asks_its_requester_goes_to_the_operators_who_are_people(api):
    api.chat.settings["roles"]["finance"].append("token:other")
    assert (await api.post("/runs", {"task": "pay"}))["http"] == 403
    await api.post("/runs", {"task": "pay"}, token="other")
    await api.chat.settle("R1")
    [review] = api.chat.fake.posts
    assert "token:admin" not in review.text
    await api.chat.press(review, "Approve", person=OPERATOR)
    assert (await api.chat.settle("R1")).state == "completed"


async def test_an_idempotency_key_acts_once_across_a_restart_and_fits_one_request(api):
    await ship(api, 9)
    answers = await asyncio.gather(*(ship(api, key="a") for _ in range(3)))
    await api.chat.restart()
    assert {answer.get("id") or answer["error"] for answer in answers} <= {"R2", "key_in_use"}
    assert (await ship(api, key="a"))["id"] == "R2"
    assert (await ship(api, 2, key="a"))["error"] == "key_reused"
    assert (await ship(api, key="a", token="other"))["id"] == "R3"
    await api.start()
    for _ in range(2):
        await api.post("/reports/R4/step", {"name": "build", "done": True}, key="b")
    assert (await api.get("/runs/R4"))["position"]["steps_done"] == 1


async def test_the_stream_follows_a_run_to_its_end_and_resumes_by_id(api):
    await api.start()
    url, headers = await api.url("/v1/runs/R1/events/stream"), {"Authorization": f"Bearer {TOKENS['ci']}"}

    async def read(**more):
        async with api.session.get(url, headers=headers | more) as response:
            async for line in response.content:
                if line.startswith(b"data: "):
                    yield json.loads(line[6:])

    events = read()
    first = await anext(events)
    await api.report("step", name="build")
    await api.report("done")
    rest = [event async for event in events]
    assert [event["kind"] for event in [first, *rest]] == ["accepted", "reported_step", "reported_end", "completed"]
    assert [event async for event in read(**{"Last-Event-ID": str(first["id"])})] == rest
    assert [event async for event in read(**{"Last-Event-ID": str(rest[-1]["id"])})] == []


async def test_text_that_is_not_unicode_is_replaced(api):
    await ship(api)
    await api.call("POST", "/runs/R1/signal", data=b'{"name": "picked", "value": "caf\xe9 \\ud83d"}')
    assert (await api.chat.settle("R1")).result == "caf\ufffd \ufffd"


async def test_each_bad_request_gets_a_precise_refusal_and_writes_nothing(api):
    await api.start()
    before = (await api.get("/runs/R1/events"), await api.get("/runs"))
    stored_file = {"kind": "handrail.file", "name": "a", "sha256": "0" * 64, "size": 1}
    for path, request, status, words in [
        ("/runs", {"token": None}, 401, "Authorization: Bearer"),
        ("/runs", {"token": "wröng"}, 401, "not among http.tokens"),
        ("/runs", {"data": '{"task": '}, 400, "Invalid JSON"),
        ("/runs", {"data": b"\xff\xfe"}, 400, "UTF-8"),
        ("/runs", {"data": "[" * 100_000}, 400, "Invalid JSON"),
        ("/runs", {"data": io.BytesIO(b" " * 1_000_001)}, 413, "1,000,000 bytes"),
        ("/runs", {"json": []}, 422, "should be an object"),
        (
            "/runs",
            {"json": {"task": "ship", "input": {}}},
            422,
            "input: there is no such field. It takes: task, inputs",
        ),
        ("/runs", {"json": {"task": "shop"}}, 404, "The tasks are: "),
        ("/runs", {"json": {"task": "ship", "inputs": {"order": "x"}}}, 422, "order is invalid"),
        ("/runs", {"json": {"task": "pay", "chat": "slack:C1"}}, 422, "chat is on slack, which is not set up"),
        ("/runs", {"json": {"task": "pay"}, "key": "k" * 256}, 400, "1 to 255"),
        ("/runs/R9/stop", {}, 404, "no run R9"),
        ("/runs/R1/approve", {}, 404, "openapi.json"),
        ("/reports", {"json": {"goal": "x", "for": "telegram:999"}}, 422, "telegram:999 is not listed"),
        ("/reports", {"json": {"goal": "x", "for": "@ann"}}, 422, "for: '@ann' is not an id"),
        ("/reports/banana/done", {}, 404, "no run banana"),
        ("/reports/R1/step", {"json": {"name": "a\nb"}}, 422, "name: it must be on one line"),
        ("/reports/R1/progress", {"data": '{"done": NaN, "total": 0}'}, 422, "total: "),
        ("/reports/R1/evidence", {"json": {"name": "a", "value": "x" * 20_000}}, 422, "16,000 bytes"),
        ("/reports/R1/review", {"json": {"name": "a", "content": stored_file}}, 422, "stored files"),
        ("/reports/R1/exit", {"json": {"code": 0}}, 409, "Report done or fail"),
    ]:
        refusal = await api.call("POST", path, **request)
        assert refusal["http"] == status and words in refusal["message"], (path, refusal)
    assert "limit: " in (await api.get("/runs?limit=0"))["message"]
    assert (await api.get("/runs/R1/events"), await api.get("/runs")) == before


async def test_metrics_count_runs_reviews_and_requests(api):
    await api.start()
    await api.report("review", name="release", content="1.4")
    await api.get("/runs", "wrong")
    async with api.session.get(await api.url("/metrics")) as response:
        families = text_string_to_metric_families(await response.text())
    found = {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}
    assert found["handrail_runs", "waiting"] == found["handrail_reviews_open",] == found["handrail_healthy",] == 1
    assert (found["handrail_api_requests_total", "list", "401"], found["handrail_runs", "failed"]) == (1, 0)
