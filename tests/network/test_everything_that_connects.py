"""Each part of Handrail that connects out, through one SOCKS proxy with a password."""

import logging

import pytest

from handrail import checks
from handrail.adapters.messages import Attachment, Card
from handrail.bot.cli.doctor.command import examine
from handrail.bot.scripts.http_transport import HttpTransport
from handrail.bot.scripts.transport import Unreachable
from handrail.runtime.errors import RequestRefused
from handrail.runtime.scripts.messages import Start
from tests.adapters.rigs import rig_fixture
from tests.support.agents import over_http
from tests.support.fakes import mcp_server
from tests.support.fakes.models import FakeProvider
from tests.support.fakes.proxies import FakeProxy
from tests.support.fakes.slack import FakeSlack
from tests.support.fakes.telegram import FakeTelegram
from tests.support.processes import Installation

platform = rig_fixture("slack-socket", "telegram-polling")


@pytest.fixture
async def proxy(monkeypatch):
    async with FakeProxy("socks5", login=("ann", "s3cret-word")) as proxy:
        monkeypatch.setenv("all_proxy", f"socks://ann:s3cret-word@{proxy.address}")
        yield proxy


async def test_a_platform_receives_posts_and_moves_files(platform, proxy, caplog):
    caplog.set_level(logging.DEBUG, "slack_sdk")
    await platform.build(api_url=platform.chat.settings()["api_url"].replace("127.0.0.1", "site.test"))
    platform.listen()
    await platform.ready()
    [post] = await platform.send(Card(files=(Attachment("a.txt", b"text"),)))
    assert post.files and "site.test" in proxy.hosts and "s3cret" not in caplog.text


async def test_the_url_check_and_a_scripts_report(proxy, monkeypatch):
    async with FakeTelegram() as server:
        async with (transport := HttpTransport(server.url, "token")).session:
            with pytest.raises(RequestRefused):
                await transport.start(Start.model_construct())
        assert not proxy.hosts
        monkeypatch.setenv("HANDRAIL_USE_PROXY", "1")
        url = server.url.replace("127.0.0.1", "site.test")
        assert await checks.url(url, status=404)
        async with (transport := HttpTransport(url, "token")).session:
            with pytest.raises(RequestRefused, match="add site.test to NO_PROXY"):
                await transport.start(Start.model_construct())
        proxy.login = ("ann", "another")
        async with (transport := HttpTransport(url, "token")).session:
            with pytest.raises(Unreachable, match="in all_proxy refuses the user name and password"):
                await transport.start(Start.model_construct())


@pytest.mark.slow
@pytest.mark.parametrize("dialect", ["openai", "anthropic"])
async def test_the_doctor_reaches_everything_or_names_the_proxy(proxy, tmp_path, dialect):
    async def errors():
        return [each.text async for each in examine(tmp_path / "handrail.toml", replay=False) if each.level == "error"]

    async with (
        FakeSlack() as slack,
        FakeTelegram() as telegram,
        FakeProvider("ok") as model,
        over_http(mcp_server.shop_server(tmp_path / "ledger")) as url,
    ):
        servers, roles = (
            {"agent.mcp.shop": {"url": url}},
            {"operator": [slack.person(1)], "reviewer": [slack.person(2)]},
        )
        Installation(tmp_path).configure(
            slack=slack.settings(), telegram=telegram.settings(), agent=model.settings(dialect), roles=roles, **servers
        )
        assert await errors() == []
        proxy.login = ("ann", "another")
        found = await errors()
    assert len(found) == 4 and all("in all_proxy refuses" in each and "s3cret" not in each for each in found), found
