import json
import logging
from urllib.parse import quote

import pytest
from hypothesis import strategies as st

from tests.system.fuzz.searching import for_all, made_of
from tests.system.fuzz.serving import served, watching

texts = made_of("x", "R1", "telegram:", "slack:", "1", "9" * 30, "handrail.file", "{0}", "%s", "x" * 300, most=3)
edges = st.sampled_from([None, True, 0, -1, 1, 2**63, 10**400, 5e-324, 1e308, float("nan"), float("inf"), "\ud800"])
deep = st.sampled_from([50, 150, 197]).map(lambda depth: json.loads("[" * depth + "]" * depth))
files = st.just({"kind": "handrail.file", "name": "a", "sha256": "0" * 64, "size": 1})
values = st.recursive(
    edges | texts | deep | files,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(texts, inner, max_size=2),
    max_leaves=3,
)
# Each starts as a request that is taken, so that one bad field gets past the checks on the others.
GOOD = {
    "/runs": {"task": "keep", "inputs": {}, "chat": "telegram:1001"},
    "/runs/{task}/signal": {"name": "go", "value": 1},
    "/runs/{task}/stop": {},
    "/events": {"name": "go", "key": "a", "value": 1},
    "/reports": {"goal": "Go", "for": None, "chat": None, "key": None, "plan": ["a"], "quiet_after": 60},
    "/reports/{script}/step": {"name": "a", "done": False},
    "/reports/{script}/progress": {"done": 1, "total": 2, "note": ""},
    "/reports/{script}/evidence": {"name": "a", "value": 1},
    "/reports/{script}/review": {"name": "a", "content": "x", "by": "finance", "quorum": 1, "expires": 60},
    "/reports/{script}/alive": {"output": "", "review": None},
    "/reports/{script}/done": {"message": ""},
    "/reports/{script}/fail": {"message": ""},
    "/reports/{script}/exit": {"code": 1, "output": ""},
}
FIELDS = [(path, field) for path, body in GOOD.items() for field in (*body, "unknown")]


def with_field(where, value):
    return where[0], json.dumps(GOOD[where[0]] | {where[1]: value}).encode()


def with_input(name, value):
    return with_field(("/runs", "inputs"), {name: value})


def cut_into(path, at, added):
    body = json.dumps(GOOD[path]).encode()
    return path, body[:at] + added + body[at + 1 :]


FREE = [
    ("/runs/{task}/signal", "value"),
    ("/reports/{script}/evidence", "value"),
    ("/reports/{script}/review", "content"),
]
posts = st.one_of(
    st.builds(with_field, st.sampled_from(FIELDS), values),
    st.builds(with_field, st.sampled_from(FIELDS), texts | edges),
    st.builds(with_field, st.sampled_from(FREE), values),
    st.builds(with_input, st.sampled_from(["text", "count", "share", "data"]) | texts, values),
    st.builds(cut_into, st.sampled_from(list(GOOD)), st.integers(0, 40), st.binary(max_size=2)),
)


@pytest.fixture
def api(loop, database):
    return loop.enter(served(database))


async def begin(api):
    task = (await api.post("/runs", {"task": "keep", "chat": api.chat.group}))["id"]
    script = (await api.start())["id"]
    await api.chat.settle(task)
    return {"task": task, "script": script}


def check_refusal(answer):
    assert 400 <= answer["http"] < 500 and answer.keys() == {"http", "error", "message"}, answer
    assert 10 < len(answer["message"]) < 2000


@pytest.mark.slow
def test_a_body_is_taken_and_can_be_shown_or_is_refused_and_changes_nothing(loop, api, database, caplog):
    runs = {}

    async def send(path, body):
        caplog.clear()
        runs.update(runs or await begin(api))
        before = commits()
        answer = await api.call("POST", path.format(**runs), data=body)
        if answer["http"] >= 400:
            check_refusal(answer)
            assert commits() == before
        else:
            await api.chat.settle(answer["id"] if path == "/runs" else runs["task"])
            if "{" in path and path.endswith(("signal", "stop", "review", "done", "fail")):
                runs.clear()  # or most later requests would be refused for the run's state alone
            for view in () if path == "/events" else ("", "/events"):
                assert (await api.get(f"/runs/{answer['id']}{view}"))["http"] == 200
        assert not [record for record in caplog.records if record.levelno >= logging.ERROR]

    @for_all(posts)
    def search(post):
        loop.run(send(*post))

    with watching(database) as commits:
        search()


def test_a_query_is_answered_or_refused_and_changes_nothing(loop, api, database):
    @for_all(
        st.sampled_from(["/runs", "/runs/R1/events"]) | texts.map(lambda run: f"/runs/R{quote(run, safe='')}"),
        st.dictionaries(
            st.sampled_from(["q", "since", "until", "state", "task", "limit", "before", "after", "x"]),
            texts.map(quote) | st.sampled_from(["0", "1", "-1", "200", str(2**62), "waiting", "%ff", "%ed%a0%80"]),
            max_size=2,
        ),
    )
    def search(path, query):
        answer = loop.run(api.get(f"{path}?{'&'.join(map('='.join, query.items()))}"))
        if answer["http"] != 200:
            check_refusal(answer)
        elif query.get("limit") == "1":
            assert len(answer.get("runs", answer.get("events"))) <= 1
        assert commits() == before

    loop.run(begin(api))
    with watching(database) as commits:
        before = commits()
        search()
