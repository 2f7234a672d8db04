import aiohttp
import pytest

from handrail.bot.demo.publishing.host import Host
from handrail.bot.demo.tasks import demo_app
from handrail.testing import Chat


@pytest.fixture
def host(tmp_path):
    return Host(tmp_path / "site.zip")


@pytest.fixture
async def chat(tmp_path, host):
    async with host.serving(), Chat(demo_app(tmp_path, host)) as chat:
        yield chat


async def page(host, name=""):
    async with aiohttp.request("GET", host.url + name, raise_for_status=True) as response:
        return await response.text()


async def test_a_second_site_waits_for_the_first_and_a_crash_deploys_nothing_twice(chat, host, tmp_path):
    (folder := tmp_path / "pages").mkdir()
    (folder / "关于 us.md").write_text("\ufeff# Hello <script>\r\n")
    chat.crash_after("deploy")
    await chat.say("run publish hold=60")
    assert (await chat.status()).actions[0].settled_by == "check"
    await chat.say(f"run publish folder={folder}")
    assert "Waiting for “deploy”, held by R1" in (await chat.say("status R2"))[0].text
    assert 'href="steps.html"' in await page(host)
    *_, result = await chat.advance(60)
    assert f"Published at {host.url}" in result.text and "Verified: build exited with 0, check" in result.text
    assert "<h1>Hello &lt;script&gt;</h1>" in await page(host, "关于 us.html")


async def test_a_folder_with_no_markdown_fails_the_build_with_the_fix(chat, tmp_path):
    *_, failed = await chat.say(f"run publish folder={tmp_path}")
    assert "has 0 .md files. Give a folder with 1 to 200" in failed.text


@pytest.mark.slow
async def test_a_failed_check_puts_the_last_site_back_even_across_a_crash(chat, host):
    await chat.say("run publish")
    before = await page(host)
    chat.crash_after("deploy (undo)")
    *_, result = await chat.say("run publish broken=yes")
    assert "Rolled back" in result.text and "is not the page that was built" in result.text
    assert await page(host) == before


@pytest.mark.slow
async def test_an_undo_leaves_a_later_site_alone(chat):
    for text in ("run publish", "run publish", "undo R1"):
        await chat.say(text)
    assert "another site has been deployed since" in (await chat.press("Roll back"))[-1].text
