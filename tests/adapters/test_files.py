"""Files that people attach: what both platforms promise, then what is peculiar to each."""

import asyncio
import logging
from dataclasses import replace

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from yarl import URL

from handrail.adapters.errors import Refused, Throttled, Unavailable
from handrail.adapters.messages import MAX_UPLOAD_BYTES, Upload
from handrail.adapters.slack.files import may_see_token
from tests.adapters.test_contract import assert_no_secret, whole_story
from tests.support.fakes.platform import DOWNLOAD, LOOPBACK
from tests.support.fakes.slack import SIGN_IN_PAGE

CONTENT = bytes(range(256)) * 1000


def attached(rig, content=CONTENT, name="data.bin"):
    """A file as the platform holds it, and as the bot knows it."""
    file = rig.chat.attach(rig.dm.chat, name, content)
    return file, Upload(name, len(content), file.id)


async def failure(rig, upload, error, match=None):
    with pytest.raises(error, match=match) as raised:
        await rig.adapter.download(upload)
    assert_no_secret(rig.chat, whole_story(raised.value))
    return raised.value


@pytest.fixture
async def elsewhere():
    """A server that is not the platform. It keeps the requests that it gets."""

    async def answer(request):
        server.requests.append(request)
        return web.Response(body=server.body, content_type=server.content_type)

    async with RawTestServer(answer, host=LOOPBACK) as server:
        server.requests, server.body, server.content_type = [], CONTENT, "application/octet-stream"
        yield server


class TestBothPlatforms:
    @pytest.mark.parametrize("text", ["check this", ""])
    async def test_a_file_arrives_and_a_new_process_can_download_it(self, network, text):
        network.listen()
        [message] = await network.hear(network.chat.say(text, files={"报告 #1?.csv": CONTENT}))
        [upload] = message.files
        assert (message.text, message.addressed, upload.name, upload.size) == (text, True, "报告 #1?.csv", len(CONTENT))
        assert_no_secret(network.chat, repr(message))
        await network.build()
        assert await network.adapter.download(upload) == CONTENT

    @pytest.mark.parametrize("mention", [True, False])
    async def test_in_a_group_a_file_is_addressed_like_text(self, platform, mention):
        platform.listen()
        saying = platform.chat.say("", chat=platform.group.chat, mention=mention, files={"a.csv": b"1"})
        [message] = set(await platform.hear(saying))
        assert (message.text, message.addressed, len(message.files)) == ("", mention, 1)

    async def test_a_name_is_safe_to_store(self, platform):
        platform.listen()
        [message] = await platform.hear(platform.chat.say("", files={"a\0b\ud83d": b"1"}))
        assert message.files[0].name == "a\ufffdb\ufffd"

    async def test_html_is_a_file_like_any_other(self, platform):
        _, upload = attached(platform, b"<!DOCTYPE html><html>Sign in</html>", "page.html")
        assert await platform.adapter.download(upload) == b"<!DOCTYPE html><html>Sign in</html>"

    async def test_the_limit_is_exact_and_a_larger_file_is_not_fetched(self, platform):
        _, fits = attached(platform, bytes(MAX_UPLOAD_BYTES))
        _, over = attached(platform, bytes(MAX_UPLOAD_BYTES + 1))
        assert len(await platform.adapter.download(fits)) == MAX_UPLOAD_BYTES
        for upload in (over, replace(over, size=0)):
            await failure(platform, upload, Refused, "20 MB")
        assert len(platform.chat.calls_to(DOWNLOAD)) == 1

    async def test_the_limit_holds_when_the_size_is_understated(self, platform):
        file, upload = attached(platform, bytes(MAX_UPLOAD_BYTES + 1))
        file.overrides = {"size": 5, "file_size": 5}
        await failure(platform, replace(upload, size=5), Refused, "20 MB")

    @pytest.mark.parametrize("step", ["look-up", "content"])
    @pytest.mark.parametrize("how", [429, 500, 502, 503, "drop"])
    async def test_a_passing_failure_can_be_retried_and_shows_no_secret(self, platform, caplog, how, step):
        caplog.set_level(logging.DEBUG)
        fake, (_, upload) = platform.chat, attached(platform)
        fake.fail(how, None, methods=[DOWNLOAD if step == "content" else fake.file_lookup], retry_after=7)
        error = await failure(platform, upload, Throttled if how == 429 else Unavailable)
        assert getattr(error, "retry_after", 7) == 7
        fake.heal()
        assert await platform.adapter.download(upload) == CONTENT
        assert_no_secret(fake, caplog.text)

    @pytest.mark.parametrize("name", ["data.bin", "page.html"])
    @pytest.mark.parametrize("how", ["cut", "short"])
    async def test_half_a_file_is_never_returned(self, platform, how, name):
        _, upload = attached(platform, name=name)
        platform.chat.fail(how)
        await failure(platform, upload, Unavailable, "network")
        assert await platform.adapter.download(upload) == CONTENT

    async def test_a_file_that_is_gone_is_refused(self, platform):
        file, upload = attached(platform)
        platform.chat.delete(file)
        await failure(platform, upload, Refused, "again")

    async def test_a_dead_link_is_refused(self, platform):
        file, upload = attached(platform)
        link = f"{platform.chat.url}/files-pri/T0001-F0/download/x"
        file.overrides = {"url_private_download": link, "file_path": "documents/F0"}
        await failure(platform, upload, Refused, "again")

    async def test_a_refused_connection_or_token_is_unavailable(self, platform):
        _, upload = attached(platform)
        platform.chat.revoke_token()
        await failure(platform, upload, Unavailable, "token")
        await platform.build()
        await platform.chat.go_down()
        await failure(platform, upload, Unavailable, "cannot be reached")

    async def test_a_hanging_download_can_be_cancelled(self, platform):
        platform.chat.fail("hang", methods=[DOWNLOAD])
        downloading = asyncio.create_task(platform.adapter.download(attached(platform)[1]))
        await platform.chat.until(lambda: platform.chat.calls_to(DOWNLOAD))
        downloading.cancel()
        await asyncio.wait([downloading], timeout=5)
        assert downloading.cancelled()


class TestSlack:
    @pytest.mark.parametrize("shared", [False, True])
    async def test_several_files_keep_their_names_and_order_even_as_stubs(self, any_slack, shared):
        fake, files = any_slack.chat, {"b.csv": b"22", "a.csv": b"1"}
        fake.shared_chats = {any_slack.group.chat} if shared else set()
        any_slack.listen()
        [message] = set(await any_slack.hear(fake.say("go", chat=any_slack.group.chat, mention=True, files=files)))
        assert bool(fake.calls_to("files.info")) == shared
        assert [(upload.name, upload.size) for upload in message.files] == [("b.csv", 2), ("a.csv", 1)]
        assert [await any_slack.adapter.download(upload) for upload in message.files] == [b"22", b"1"]

    @pytest.mark.parametrize("how", [500, "hang"])
    async def test_a_stub_that_slack_does_not_describe_still_arrives_and_in_its_turn(self, slack, monkeypatch, how):
        monkeypatch.setattr("handrail.adapters.slack.adapter.LOOKUP_TIMEOUT", 0.1)
        fake, group = slack.chat, slack.group.chat
        fake.shared_chats.add(group)
        fake.fail(how, None, methods=["files.info"])
        slack.listen()
        said = await fake.say("", chat=group, files={"a.csv": b"1"})
        await fake.say("use that", chat=group)
        first, second = await slack.inbox.next(), await slack.inbox.next()
        assert (first.files, second.text) == ((Upload(said.files[0].id, 0, said.files[0].id),), "use that")
        fake.heal()
        assert await slack.adapter.download(first.files[0]) == b"1"

    async def test_a_missing_scope_is_named(self, slack):
        slack.chat.can_read_files = False
        await failure(slack, attached(slack)[1], Refused, "files:read.*reinstall")

    @pytest.mark.parametrize(
        ("name", "size"), [("a.csv", 1), ("a.csv", len(SIGN_IN_PAGE)), ("a.html", 1), ("a.html", 5000)]
    )
    async def test_the_sign_in_page_is_not_the_file(self, slack, name, size):
        slack.chat.downloads_need_sign_in = True
        await failure(slack, attached(slack, bytes(size), name)[1], Refused, "files:read.*reinstall")

    async def test_nor_is_a_sign_in_page_behind_a_redirect(self, slack, elsewhere):
        file, upload = attached(slack)
        file.redirect, elsewhere.body, elsewhere.content_type = str(elsewhere.make_url("/")), SIGN_IN_PAGE, "text/html"
        await failure(slack, upload, Refused, "files:read")

    @pytest.mark.parametrize("marked", [True, False])
    async def test_a_file_kept_elsewhere_is_not_asked_for(self, slack, elsewhere, marked):
        file, upload = attached(slack)
        file.overrides = {"is_external": marked, "url_private_download": str(elsewhere.make_url("/doc"))}
        await failure(slack, upload, Refused, "Attach the file itself")
        assert elsewhere.requests == []

    @pytest.mark.parametrize("overrides", [{"mode": "tombstone"}, {"url_private_download": None}])
    async def test_a_file_with_no_content_is_refused(self, slack, overrides):
        file, upload = attached(slack)
        file.overrides = overrides
        await failure(slack, upload, Refused, "Attach")

    async def test_a_redirect_elsewhere_is_followed_without_the_token(self, slack, elsewhere):
        file, upload = attached(slack)
        file.redirect = f"{elsewhere.make_url('/copy')}?signature=a%2Fb"
        assert await slack.adapter.download(upload) == CONTENT
        [request] = elsewhere.requests
        assert (request.raw_path, request.headers.get("Authorization")) == ("/copy?signature=a%2Fb", None)

    async def test_a_redirect_within_slack_keeps_the_token_and_a_loop_ends(self, slack):
        (file, upload), (copy, _) = attached(slack), attached(slack)
        file.redirect = f"/files-pri/T0001-{copy.id}/download/copy"
        assert await slack.adapter.download(upload) == CONTENT
        copy.redirect = file.redirect
        await failure(slack, upload, Refused, "loop")

    @pytest.mark.parametrize(
        ("url", "trusted"),
        [
            ("https://files.slack.com/files-pri/a", True),
            ("https://FILES.slack.com:443/a", True),
            ("https://gateway.test/files/a", True),
            ("http://files.slack.com/a", False),
            ("https://files.slack.com:8443/a", False),
            ("https://files.slack.com.other.test/a", False),
            ("https://files.slack.com@other.test/a", False),
            ("/a", False),
        ],
    )
    def test_who_may_see_the_token(self, url, trusted):
        assert may_see_token(URL(url), "https://gateway.test/api/") == trusted


class TestTelegram:
    async def hear(self, rig, **fields):
        rig.listen()
        return await rig.hear(rig.chat.inject({"message": rig.chat.message(rig.dm.chat, message_id=7, **fields)}))

    async def test_a_photo_is_its_largest_size(self, telegram):
        sizes = [
            telegram.chat.file_object(attached(telegram, bytes(width))[0]) | {"width": width, "height": width}
            for width in (90, 1280, 320)
        ]
        [message] = await self.hear(telegram, photo=sizes, caption="the receipt")
        [upload] = message.files
        assert (message.text, upload.name, upload.size) == ("the receipt", "photo-7.jpg", 1280)
        assert await telegram.adapter.download(upload) == bytes(1280)

    @pytest.mark.parametrize(
        ("kind", "fields", "name"),
        [
            ("document", {}, "document-7"),
            ("document", {"mime_type": "application/pdf"}, "document-7.pdf"),
            ("audio", {"duration": 1, "file_name": "song.flac"}, "song.flac"),
            ("audio", {"duration": 1}, "audio-7.mp3"),
            ("video", {"duration": 1, "width": 1, "height": 1, "mime_type": "video/mp4"}, "video-7.mp4"),
            ("voice", {"duration": 1, "mime_type": "audio/ogg"}, "voice-7.ogg"),
            ("video_note", {"duration": 1, "length": 1}, "video_note-7.mp4"),
        ],
    )
    async def test_each_kind_arrives_with_a_name_even_if_its_size_is_unknown(self, telegram, kind, fields, name):
        file, _ = attached(telegram)
        [message] = await self.hear(telegram, **{kind: {"file_id": file.id, "file_unique_id": "u", **fields}})
        assert (message.text, message.files) == ("", (Upload(name, 0, file.id),))
        assert await telegram.adapter.download(message.files[0]) == CONTENT

    async def test_a_sticker_is_no_file(self, telegram):
        sticker = {"type": "regular", "width": 1, "height": 1, "is_animated": False, "is_video": False}
        [message] = await self.hear(telegram, sticker=telegram.chat.file_object(attached(telegram)[0]) | sticker)
        assert (message.text, message.files) == ("> 🖼️", ())

    async def test_a_place_is_put_into_words_that_cannot_be_a_command(self, telegram):
        [message] = await self.hear(telegram, location={"latitude": 1.5, "longitude": 2.5})
        assert (message.text, message.own_words) == ("> 📍 1.5, 2.5", "")

    async def test_file_is_too_big_is_refused(self, telegram):
        _, upload = attached(telegram, bytes(21 << 20))
        await failure(telegram, replace(upload, size=0), Refused, "20 MB")
        assert telegram.chat.calls[-1].outcome == "Bad Request: file is too big"

    async def test_a_file_that_telegram_cannot_fetch_now_is_unavailable(self, telegram):
        file, upload = attached(telegram)
        telegram.chat.unfetchable.add(file.id)
        await failure(telegram, upload, Unavailable, "Try again")

    async def test_a_path_on_this_machine_is_not_read(self, telegram, tmp_path):
        file, upload = attached(telegram)
        (tmp_path / "local").write_bytes(CONTENT)
        file.overrides = {"file_path": str(tmp_path / "local")}
        await failure(telegram, upload, Refused, "--local")

    async def test_a_redirect_is_neither_followed_nor_logged_with_the_token(self, telegram, elsewhere, caplog):
        caplog.set_level(logging.DEBUG)
        file, upload = attached(telegram)
        file.redirect = str(elsewhere.make_url(f"/file/bot{telegram.chat.token}/a"))
        await failure(telegram, upload, Unavailable, "302.*api_url")
        assert elsewhere.requests == []
        assert "/file/bot424242:[redacted]" in caplog.text
        assert_no_secret(telegram.chat, caplog.text)
