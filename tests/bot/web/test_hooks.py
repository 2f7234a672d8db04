"""Stripe's and Standard Webhooks' own libraries sign their deliveries here. GitHub's documentation has an example."""

import base64
import hmac
import json
from datetime import UTC, datetime
from urllib.parse import urlencode

import pytest
import standardwebhooks
from stripe import WebhookSignature

from handrail.bot.cli.doctor.command import examine
from handrail.bot.settings.errors import SetupError
from handrail.bot.settings.load import load_settings
from handrail.storage.errors import StorageError
from handrail.storage.tables import published_events

SECRETS = {
    "github": "It's a Secret to Everybody",
    "stripe": "whsec_0123456789abcdefghijklmn",
    "standard": "whsec_" + base64.b64encode(b"0123456789abcdefghijklmnopq12").decode(),
    "token": "0123456789abcdef-of-a-hook",
}
FORGED = "whsec_" + base64.b64encode(b"someone else's secret").decode()
every_kind = pytest.mark.parametrize("kind", SECRETS)


def signed(kind, text, secret, at, delivery):
    match kind:
        case "github":
            signature = hmac.digest(secret.encode(), text.encode(), "sha256").hex()
            return {"X-Hub-Signature-256": f"sha256={signature}", "X-GitHub-Delivery": delivery}
        case "stripe":
            return {"Stripe-Signature": WebhookSignature.generate_signature_header(text, secret, int(at))}
        case "standard":
            signature = standardwebhooks.Webhook(secret).sign(delivery, datetime.fromtimestamp(at, UTC), text)
            return {"webhook-id": delivery, "webhook-timestamp": str(int(at)), "webhook-signature": signature}
    return {"Authorization": f"Bearer {secret}", "Idempotency-Key": delivery}


class Hooks:
    def __init__(self, client):
        self.client, self.chat = client, client.chat
        self.chat.settings["webhooks"] = {
            kind: {"kind": kind, "secret": secret, "key": "data.orders.0"} for kind, secret in SECRETS.items()
        }

    def headers(self, kind, text, secret=None, age=0, delivery="d1"):
        return signed(kind, text, secret or SECRETS[kind], self.chat.clock.now() - age, delivery)

    async def post(self, name, text, headers):
        url = await self.client.url(f"/hooks/{name}")
        async with self.client.session.post(url, data=text.encode(), headers=headers) as response:
            answer = await response.json() | {"http": response.status}
        await self.chat.service.catch_up()
        return answer

    async def deliver(self, kind, body, **how):
        text = json.dumps(body, ensure_ascii=False)
        return await self.post(kind, text, self.headers(kind, text, **how))

    async def wait_for(self, name, times=1):
        await self.client.post("/runs", {"task": "collect", "inputs": {"name": name, "times": times}})

    async def result(self):
        return (await self.chat.service.runtime.wait("R1")).result

    async def column(self, sql):
        return await self.chat.service.runtime._store.read(lambda tx: tx.column(sql))


@pytest.fixture
def hooks(app, api):
    @app.task("Collect")
    async def collect(run, name: str, times: int):
        return [await run.wait_for(name, key="1001") for _ in range(times)]

    return Hooks(api)


def paid(number=1, **more):
    return {"id": f"evt_{number}", "data": {"orders": [1001]}, "note": "已付 + 5% & more"} | more


@every_kind
async def test_a_delivery_reaches_its_run_once_and_a_second_event_follows_it(hooks, kind):
    await hooks.wait_for(kind, times=2)
    assert await hooks.deliver(kind, paid()) == {"http": 200, "outcome": "published", "key": "1001", "waits": 1}
    for redelivered in (paid(), paid(pending_webhooks=2)):
        assert (await hooks.deliver(kind, redelivered, age=-60))["outcome"] == "repeat"
    assert await hooks.result() is None
    await hooks.deliver(kind, paid(2), delivery="d2")
    assert await hooks.result() == [paid(), paid(2)]


@pytest.mark.parametrize(
    ("kind", "outcome"), [("github", "repeat"), ("stripe", "repeat"), ("standard", "published"), ("token", "published")]
)
@pytest.mark.slow
async def test_the_same_body_under_another_id_is_new_only_if_the_id_can_be_trusted(hooks, kind, outcome):
    await hooks.deliver(kind, paid())
    assert (await hooks.deliver(kind, paid(), delivery="d2"))["outcome"] == outcome


async def test_without_an_id_the_same_body_is_a_repeat(hooks):
    headers = {"Authorization": f"Bearer {SECRETS['token']}"}
    answers = [await hooks.post("token/", json.dumps(paid(number)), headers) for number in (1, 1, 2)]
    assert [answer["outcome"] for answer in answers] == ["published", "repeat", "published"]


@every_kind
@pytest.mark.slow
async def test_a_forged_delivery_is_refused_and_no_secret_is_shown(hooks, kind, caplog):
    text = json.dumps(paid())
    answers = [await hooks.post(kind, text, {}), await hooks.deliver(kind, paid(), secret=FORGED)]
    if kind != "token":
        answers.append(await hooks.post(kind, text + " ", hooks.headers(kind, text)))
    errors = ["no_token", "wrong_token"] if kind == "token" else ["no_signature", *["wrong_signature"] * 2]
    assert [(answer["http"], answer["error"]) for answer in answers] == [(401, error) for error in errors]
    assert await hooks.column("SELECT id FROM published_events") == []
    await hooks.deliver(kind, paid(echo=SECRETS[kind]))  # its commit takes the refusals along
    [stored] = await hooks.column("SELECT value FROM published_events")
    assert SECRETS[kind] not in stored + caplog.text + str(answers)
    assert set(await hooks.column("SELECT grounds FROM refusals")) == {"wrong_signature"}


@pytest.mark.parametrize("kind", ["stripe", "standard"])
@pytest.mark.slow
async def test_a_signed_time_must_be_within_five_minutes(hooks, kind):
    answers = [await hooks.deliver(kind, paid(), age=age) for age in (302, -302, 298)]
    assert [answer.get("error") for answer in answers] == ["stale", "stale", None]


@pytest.mark.parametrize(
    ("kind", "header", "both"),
    [("stripe", "Stripe-Signature", "{},{},v0=00"), ("standard", "webhook-signature", "{} {} v1a,AAAA")],
)
@pytest.mark.slow
async def test_one_of_several_signatures_is_enough(hooks, kind, header, both):
    text = json.dumps(paid())
    old, new = hooks.headers(kind, text, FORGED), hooks.headers(kind, text)
    new[header] = both.format(old[header], new[header].rpartition(",")[2] if kind == "stripe" else new[header])
    assert (await hooks.post(kind, text, new))["outcome"] == "published"


@pytest.mark.slow
async def test_stripes_other_schemes_and_garbled_headers_prove_nothing(hooks):
    good = hooks.headers("stripe", text := json.dumps(paid()))["Stripe-Signature"]
    for header in (good.replace("v1=", "v0="), good.partition(",")[2], "t=é,v1=é", "=,,="):
        assert (await hooks.post("stripe", text, {"Stripe-Signature": header}))["error"] == "wrong_signature"


async def test_githubs_published_example_passes_the_check_of_its_signature(hooks):
    signature = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
    headers = {"X-Hub-Signature-256": signature}
    assert (await hooks.post("github", "Hello, World!", headers))["error"] == "malformed"
    assert (await hooks.post("github", "Hello, World?", headers))["error"] == "wrong_signature"


@pytest.mark.slow
async def test_githubs_form_is_read_and_pings_are_answered(hooks):
    await hooks.wait_for("github")
    ping = urlencode({"payload": '{"zen": "Design for failure."}'})
    answer = await hooks.post("github", ping, hooks.headers("github", ping) | {"X-GitHub-Event": "ping"})
    assert answer == await hooks.deliver("stripe", {"type": "v2.core.event_destination.ping"})
    assert answer == {"http": 200, "outcome": "pong"}
    form = urlencode({"payload": json.dumps(paid(), ensure_ascii=False)})
    await hooks.post("github", form, hooks.headers("github", form))
    assert await hooks.result() == [paid()]


async def test_when_drops_other_deliveries_before_their_key_is_sought(hooks):
    hooks.chat.settings["webhooks"]["token"]["when"] = {"type": ["paid", "refunded"], "more": {"live": True}}
    for body, field in ({"type": "created"}, "type"), ([], "type"), (paid(type="paid"), "more.live"):
        answer = await hooks.deliver("token", body)
        assert (answer["http"], answer["outcome"]) == (200, "dropped") and f"Its {field} is" in answer["message"]
    assert (await hooks.deliver("token", paid(type="refunded", more={"live": True})))["outcome"] == "published"


@pytest.mark.parametrize(
    ("body", "status", "says"),
    [
        ({"data": {"orders": []}}, 422, "The body has no data.orders.0. Correct webhooks.github.key"),
        ({"data": {"orders": [{"id": 1}]}}, 422, "must be text or a whole number, not dict"),
        (paid(padding="x" * 1_000_000), 413, "over the limit of 1,000,000 bytes"),
    ],
    ids=["keyless", "no key", "oversized"],
)
@pytest.mark.slow
async def test_a_bad_delivery_is_refused_with_the_reason(hooks, body, status, says):
    answer = await hooks.deliver("github", body)
    assert answer["http"] == status and says in answer["message"]
    assert await hooks.column("SELECT id FROM published_events") == []


async def test_an_unknown_name_is_refused(hooks):
    assert (await hooks.post("other", "{}", {}))["error"] == "unknown_webhook"


async def test_a_delivery_that_could_not_be_stored_is_not_acknowledged(hooks, monkeypatch):
    def fail(*_):
        raise StorageError("The disk is full.")

    await hooks.wait_for("github")
    with monkeypatch.context() as patch:
        patch.setattr(published_events, "wake_waits", fail)
        assert (await hooks.deliver("github", paid()))["http"] == 503
    assert (await hooks.deliver("github", paid()))["outcome"] == "published"
    assert await hooks.result() == [paid()]


async def test_any_token_may_publish_and_its_idempotency_key_holds(hooks):
    await hooks.wait_for("paid", times=2)
    event, post = {"name": "paid", "key": 1001, "value": 1}, hooks.client.post
    assert (await post("/events", event, token=None))["http"] == 401
    assert [(await post("/events", event, token="other", key="k"))["waits"] for _ in range(2)] == [1, 0]
    assert (await post("/events", event | {"value": 3}, token="other", key="k"))["error"] == "key_reused"
    for key in (None, True, "", " "):
        assert (await post("/events", event | {"key": key}))["http"] == 422
    await post("/events", event | {"value": 2})
    assert await hooks.result() == [1, 2]


HOOK = '[webhooks.ci]\nkind = "github"\nsecret = "0123456789abcdef"\nkey = "sha"\n'


@pytest.mark.parametrize(
    ("text", "says"),
    [
        (HOOK.replace('key = "sha"', ""), "webhooks.ci.key is missing. Add it under [webhooks.ci]"),
        (HOOK.replace("secret", "secrets"), "Did you mean webhooks.ci.secret?"),
        (HOOK.replace("0123456789abcdef", " "), "it is empty, so anyone could sign"),
        (HOOK.replace("github", "Standard").replace("0123", "!"), "whsec_ followed by base64"),
        (HOOK.replace("sha", "items[0].id"), 'as in "data.items.0.id"'),
        (HOOK + 'when = "completed"', 'as in { action = "completed" }'),
        (HOOK.replace(".ci", ""), "a heading such as [webhooks.ci]"),
        (HOOK.replace("ci", '"a/b"'), "part of its address"),
    ],
)
def test_a_slip_in_the_settings_is_named_with_its_fix(tmp_path, text, says):
    (tmp_path / "handrail.toml").write_text(text)
    with pytest.raises(SetupError) as error:
        load_settings(tmp_path / "handrail.toml")
    assert says in str(error.value) and "456789abcdef" not in str(error.value)


@pytest.mark.parametrize(
    ("http", "level", "says"),
    [
        ("", "error", "[webhooks.ci] takes deliveries over HTTP, but nothing listens. Add [http]"),
        ('[http]\nlisten = "127.0.0.1:0"', "ok", "at http://127.0.0.1:0/hooks/ci"),
        ('[http]\nlisten = "127.0.0.1:0"\npublic_url = "https://h.example"', "ok", "at https://h.example/hooks/ci"),
    ],
)
@pytest.mark.slow
async def test_doctor_prints_each_address(tmp_path, http, level, says):
    (tmp_path / "handrail.toml").write_text(f"tasks = []\n{HOOK}{http}")
    found = [finding async for finding in examine(tmp_path / "handrail.toml", replay=False)]
    assert [finding.level for finding in found if says in finding.text] == [level]
