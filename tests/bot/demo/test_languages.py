import re

import pytest

from handrail.bot.demo.language import translate_names
from handrail.bot.demo.publishing.host import Host
from handrail.bot.demo.tasks import demo_app
from handrail.bot.wording import catalogue
from handrail.testing import Chat
from tests.support.teams import texts

ROLES = {"finance": ["1"], "reviewer": ["1"]}
NOT_PROSE = r"\S*/\S*|\w+:\w+|[\w.-]+\.\w+|\w+=\w+|R\d+-\w+|RF-\d+|[0-9a-f-]{36}|[0-9a-f]{8}|“[^”]*”|\"[^\"]*\""


@pytest.fixture(autouse=True)
def names(monkeypatch):
    monkeypatch.setattr(catalogue, "TRANSLATED_NAMES", {})
    monkeypatch.setattr(catalogue, "TRANSLATED_ROLES", set(catalogue.TRANSLATED_ROLES))
    translate_names()


@pytest.fixture
def host(tmp_path):
    return Host(tmp_path / "site.zip")


def english_in(posts):
    return re.findall("[A-Za-z]{2,}", re.sub(NOT_PROSE, "", texts(posts)))


@pytest.mark.parametrize(("setting", "run"), [("zh", "run"), ("en", "运行")])
@pytest.mark.slow
async def test_every_task_speaks_chinese(tmp_path, host, setting, run):
    (folder := tmp_path / "empty").mkdir()
    async with host.serving(), Chat(demo_app(tmp_path, host, setting), roles=ROLES, language=setting) as chat:
        for task in ("refund order=1001 amount=40 timeout=yes", "report"):
            await chat.say(f"{run} {task}")
            await chat.press("批准", person="1")
        await chat.say(f"{run} watch folder={folder}")
        await chat.press("10 秒")
        await chat.advance(60)
        for task in ("shop", "publish", f"checksum folder={folder}"):
            await chat.say(f"{run} {task}")
        assert {each.state for each in await chat.runtime.runs()} == {"completed"}
        for task in ("refund order=9 amount=1", f"report folder={folder}"):
            await chat.say(f"{run} {task}")
        for number in range(1, 7):
            await chat.say(f"状态 R{number}")
        assert english_in(chat.posts) == []
        assert "✓ 生成的退出码为 0" in texts(await chat.say("证据 R5"))


async def test_a_run_keeps_its_language_when_the_setting_changes(tmp_path, host):
    async with Chat(demo_app(tmp_path, host, "zh"), roles=ROLES, language="zh") as chat:
        await chat.say("run refund order=1001 amount=40")
        await chat.restart(demo_app(tmp_path, host, "en"))
        await chat.press("批准", person="1")
        assert (await chat.status()).result == "已退款，回执号 RF-1"


async def test_a_candidates_problems_are_in_chinese(tmp_path, host):
    candidate = '{"records": [{"name": "铺位", "state": "known", "values": []}, {"name": " ", "state": "x"}]}'
    async with Chat(demo_app(tmp_path, host)) as chat:
        *_, asked = await chat.say("运行 report", files={"a.json": candidate.encode()})
    assert '第 1 条记录（"铺位"）：已知的记录要有一个带出处的值' in asked.text and "是空白的" in asked.text
