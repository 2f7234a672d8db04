"""Slack on loopback: the Web API, Socket Mode and signed HTTP events."""

import asyncio
import hashlib
import hmac
import json
import re
import time
from contextlib import suppress
from urllib.parse import quote, urlencode

from aiohttp import web

from tests.support.fakes.platform import ApiError, FakePlatform, Post, Said, utf16_length
from tests.support.fakes.restrictions import SlackRestrictions
from tests.support.fakes.slack_blocks import read_message
from tests.support.fakes.slack_typing import BOT_MENTION, as_sent
from tests.support.fakes.slack_views import Home, Modal

SIGN_IN_PAGE = b"<!DOCTYPE html><html><title>Slack</title>Sign in to your workspace</html>"


class FakeSlack(SlackRestrictions, FakePlatform):
    """Saying "/handrail …" sends a slash command. Unlike Slack, it also redelivers commands and clicks.

    A command or a click can open one modal, within three seconds by `now`.
    """

    platform = "slack"
    posting_methods = frozenset({"chat.postMessage", "chat.update", "files.completeUploadExternal"})
    file_lookup = "files.info"
    member_lookup = "users.conversations"
    bot_token = "xoxb-0000-fake-bot-token"
    app_token = "xapp-1-fake-app-token"
    signing_secret = "fake-signing-secret"
    bot_user = "UHANDRAIL"
    bot_id = "BHANDRAIL"

    def __init__(self, **options):
        super().__init__(**options)
        self.ack_deadline = 3.0
        """Real seconds after which an unacknowledged envelope is sent again."""
        self.scopes = None
        """What auth.test says that the app has. None leaves the header out."""
        self.refuse_history = False
        self.refuse_sockets = False
        self.can_read_files = True
        """Whether the app has the files:read scope."""
        self.downloads_need_sign_in = False
        """Whether a download gets the sign-in page although files.info answers."""
        self.shared_chats = set()
        """Channels shared with another organisation, whose events carry stubs for files."""
        self.enterprise = None
        """The id of the Enterprise Grid organisation that the workspace is part of."""
        self.page_size = 100
        self.has_home_tab = True
        self.homes = {}
        """By the person's id, once something has been published there."""
        self.modals = []
        """Every modal that has been opened, oldest first."""
        self.sockets = []
        self.tickets = []
        self._unused_tickets = set()
        self._events_url = None
        self._envelopes = {}
        self._in_flight = {}
        self._uploads = {}
        self._errors = {}
        self._users = {}
        self._written = []
        self._triggers = {}
        self._used_triggers = set()
        self._last_microsecond = 0

    @property
    def secrets(self):
        return [self.bot_token, self.app_token, self.signing_secret, *self.tickets]

    def settings(self, base_url=None):
        self._events_url = base_url and f"{base_url}/slack/events"
        mode = {"signing_secret": self.signing_secret} if base_url else {"app_token": self.app_token}
        return {"bot_token": self.bot_token, "api_url": f"{self.url}/api/", **mode}

    def person(self, number):
        return f"slack:U{number:04}"

    def dm(self, number):
        return f"slack:D{number:04}"

    def group(self, number):
        return f"slack:C{number:04}"

    def handle(self, number):
        return f"@U{number:04}"

    def new_thread(self, chat):
        return self._next_ts()

    def event(self, **event):
        """The payload that carries an event, for `inject`."""
        return {"type": "event_callback", "team_id": "T0001", "event_id": f"Ev{next(self._serial)}", "event": event}

    async def change_id(self, chat, new_chat):
        """The page of the channel_id_changed event: only the new id works. That the messages stay is inferred."""
        self.remove_chat(chat)
        self._members |= {(new_chat, person) for where, person in self._members if where == chat}
        for post in self.posts:
            post.chat = new_chat if post.chat == chat else post.chat
        ids = {"old_channel_id": _native(chat), "new_channel_id": _native(new_chat)}
        return await self.inject(self.event(type="channel_id_changed", event_ts=self._next_ts(), **ids))

    def set_profile(self, person, name, zone="UTC", *, real_name="", **fields):
        """Have users.info describe a person. It does not know anyone else."""
        user = _native(self.person(person))
        profile = {"display_name": name, "real_name": real_name or name}
        self._users[user] = {
            "id": user,
            "name": user.lower(),
            "team_id": "T0001",
            "tz": zone,
            "profile": profile,
            **fields,
        }

    def write(self, chat, **message):
        """Add a message to a chat's history without delivering it, such as another app's alert. Returns its `ts`."""
        self._written.append((chat, {"type": "message", "ts": self._next_ts(), **message}))
        return self._written[-1][1]["ts"]

    async def open_home(self, person=1, tab="home"):
        user, channel = _native(self.person(person)), _native(self.dm(person))
        opened = self.event(type="app_home_opened", user=user, channel=channel, tab=tab, event_ts=self._next_ts())
        return self._deliver(Said(), opened)

    def open_modal(self, person=1):
        """The modal on the person's screen now, or None."""
        theirs = [modal for modal in self.modals if modal.person == person]
        return theirs[-1] if theirs and theirs[-1].is_open else None

    async def submit(self, modal, values=None):
        """Enter `values`, by each field's label or name, and press the modal's submit button."""
        assert modal.is_open, f"{modal} has closed"
        for key, value in (values or {}).items():
            modal[key].enter(str(value))
        payload = self._interaction("view_submission", modal.person) | {"view": modal.as_submitted()}
        modal.submitted = self._deliver(Said(), payload)
        return modal.submitted

    def answer_once(self, method, error):
        """Answer the next call of `method` with one of Slack's error codes."""
        self._errors[method] = error

    def reorder(self, random):
        """What has yet to be delivered."""
        random.shuffle(self._pending)

    async def drop_socket(self):
        for _, transport in list(self.sockets):
            transport.abort()

    async def send_frame(self, text):
        """Write to the newest socket, for instance a `disconnect` notice."""
        await self.sockets[-1][0].send_str(text)

    def signed_headers(self, body, *, at=None):
        # Real time, because that is what the SDK compares it with.
        timestamp = str(int(at or time.time()))
        digest = hmac.new(self.signing_secret.encode(), f"v0:{timestamp}:{body}".encode(), hashlib.sha256)
        return {
            "X-Slack-Request-Timestamp": timestamp,
            "X-Slack-Signature": f"v0={digest.hexdigest()}",
            "Content-Type": "application/json" if body.startswith("{") else "application/x-www-form-urlencoded",
        }

    # What people do

    def _say(self, text, person, chat, mention, reply_to, thread, files):
        channel, user = _native(chat), _native(self.person(person))
        command, _, rest = text.partition(" ")
        if command == "/handrail":
            assert not thread and not reply_to, "Slack has no slash commands in threads"
            assert not files, "a slash command carries no files"
            # A command has markup and no blocks (interactivity/implementing-slash-commands).
            form = {"command": command, "text": as_sent(rest)["text"], "channel_id": channel, "user_id": user}
            return self._deliver(Said(chat), form | {"team_id": "T0001", "trigger_id": self._trigger(person)})
        said = Said(chat, self._next_ts(), thread or (reply_to.ref if reply_to else ""))
        event = {"channel": channel, "user": user, "ts": said.ref, **as_sent(f"{BOT_MENTION} " * mention + text)}
        # A message with files names no team (FileShareMessageEvent in slackapi/node-slack-sdk).
        event |= {"client_msg_id": f"m{said.ref}"} | ({} if files else {"team": "T0001"})
        event |= {"thread_ts": said.thread} if said.thread else {}
        assert len(files) <= 10, "Slack takes ten files a message"
        describe = _stub if chat in self.shared_chats else self._file_object
        event |= {"files": [describe(file) for file in files]} if files else {}
        subtype = {"subtype": "file_share"} if files else {}
        direct = channel.startswith("D")
        payloads = [self.event(type="message", channel_type="im" if direct else "channel", **subtype, **event)]
        if mention and not direct:
            payloads.append(self.event(type="app_mention", **event))
        self._written.append((chat, {"type": "message", **event, **subtype}))
        return self._deliver(said, *(each | {"is_ext_shared_channel": chat in self.shared_chats} for each in payloads))

    def _press(self, post, data, person):
        if isinstance(post, Home):
            assert post is self.homes.get(self.person(person)), "only its owner sees a home"
            where = {"view": {"type": "home"}}
        else:
            where = {"channel": {"id": _native(post.chat)}, "message": self._stored(post)}
        action = {"type": "button", "action_id": "pressed", "value": data, "action_ts": self._next_ts()}
        return self._interaction("block_actions", person) | where | {"actions": [action]}

    def _interaction(self, kind, person):
        user = {"id": _native(self.person(person))}
        return {"type": kind, "team": {"id": "T0001"}, "user": user, "trigger_id": self._trigger(person)}

    def _trigger(self, person):
        trigger = f"t.{next(self._serial)}"
        self._triggers[trigger] = (person, self.now())
        return trigger

    def _next_ts(self):
        self._last_microsecond = max(self._last_microsecond + 1, int(self.now() * 1_000_000))
        return "{}.{:06}".format(*divmod(self._last_microsecond, 1_000_000))

    # Delivery

    def _push_target(self):
        return self._events_url

    async def _push(self, url, delivery):
        payload = delivery.payload
        body = {
            "events_api": json.dumps(payload),
            "interactive": urlencode({"payload": json.dumps(payload)}),
            "slash_commands": "command" in payload and urlencode(payload),
        }[_envelope_type(payload)]
        retry = {"X-Slack-Retry-Num": str(delivery.attempts), "X-Slack-Retry-Reason": "http_error"}
        headers = self.signed_headers(body) | (retry if delivery.attempts else {})
        async with self._client.post(url, data=body, headers=headers) as response:
            if response.status == 200:
                self._take_answer(delivery, await response.json() if await response.read() else None)
            return response.status == 200

    def _take_answer(self, delivery, answer):
        for modal in self.modals if delivery.payload.get("type") == "view_submission" else ():
            if modal.id == delivery.payload["view"]["id"]:
                modal.take(answer)

    def _enqueue(self, delivery):
        self._in_flight.pop(delivery, None)
        super()._enqueue(delivery)

    async def _serve_socket(self, request):
        ticket = request.query.get("ticket")
        if self.refuse_sockets or ticket not in self._unused_tickets:
            raise web.HTTPForbidden
        self._unused_tickets.remove(ticket)
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        await socket.send_json({"type": "hello"})
        entry = (socket, request.transport)
        self.sockets.append(entry)
        self._changed()
        feeder = asyncio.create_task(self._feed(socket))
        try:
            async for frame in socket:
                if frame.type is web.WSMsgType.TEXT:
                    delivery = self._envelopes[frame.json()["envelope_id"]]
                    self._take_answer(delivery, frame.json().get("payload"))
                    self._acknowledge(delivery)
        finally:
            feeder.cancel()
            self.sockets.remove(entry)
            self._in_flight = {sent: over for sent, over in self._in_flight.items() if over is not socket}
            self._changed()
        return socket

    async def _feed(self, socket):
        def next_due():
            newest = self.sockets[-1][0] is socket
            return newest and next((delivery for delivery in self._pending if delivery not in self._in_flight), None)

        with suppress(ConnectionError):
            while delivery := await self.until(next_due, timeout=None):
                envelope_id = f"envelope-{next(self._serial)}"
                self._envelopes[envelope_id], self._in_flight[delivery] = delivery, socket
                envelope = {"type": _envelope_type(delivery.payload), "retry_attempt": delivery.attempts}
                delivery.attempts += 1
                asyncio.get_running_loop().call_later(self.ack_deadline, self._expire, delivery, delivery.attempts)
                await socket.send_json(envelope | {"envelope_id": envelope_id, "payload": delivery.payload})
                self._changed()

    def _expire(self, delivery, attempt):
        if not delivery.acknowledged and delivery.attempts == attempt:
            self._enqueue(delivery)

    # The Web API

    def _routes(self):
        return [
            web.route("*", "/api/{method}", self._serve_api),
            web.get("/socket", self._serve_socket),
            web.post("/upload/{file}", self._serve_upload),
            web.get("/files-pri/T0001-{file}/download/{name:.*}", self._serve_download),
        ]

    async def _serve_api(self, request):
        body = await request.json() if request.content_type == "application/json" else await request.post()
        arguments = {**request.query, **body}
        channel = arguments.get("channel") or arguments.get("channel_id")
        return await self._answer(
            request, request.match_info["method"], f"slack:{channel}" if channel else "", arguments
        )

    async def _serve_upload(self, request):
        self._uploads[request.match_info["file"]]["content"] = await request.read()
        return web.Response(text="OK")

    async def _perform(self, call, request):
        token = self.app_token if call.method == "apps.connections.open" else self.bot_token
        if request.headers.get("Authorization") != f"Bearer {token}":
            raise ApiError("invalid_auth")
        if self.token_revoked and token == self.bot_token:
            raise ApiError("token_revoked")
        if call.method in self._errors:
            raise ApiError(self._errors.pop(call.method))
        if call.chat in self._gone or (call.chat and not call.chat.startswith(("slack:C", "slack:D", "slack:G"))):
            raise ApiError("channel_not_found")
        handler = {
            "auth.test": self._identity,
            "apps.connections.open": self._issue_socket_url,
            "conversations.open": lambda call: {"channel": {"id": "D" + call.arguments["users"][1:]}},
            "conversations.info": self._conversation_info,
            "conversations.join": self._join,
            "conversations.history": self._history,
            "conversations.replies": self._history,
            "users.conversations": self._conversations_of_user,
            "users.info": self._user_info,
            "views.open": self._open_view,
            "views.publish": self._publish_view,
            "chat.postMessage": self._post_message,
            "chat.update": self._update,
            "files.getUploadURLExternal": self._begin_upload,
            "files.completeUploadExternal": self._complete_upload,
            "files.info": self._file_info,
        }.get(call.method)
        if handler is None:
            raise ApiError("unknown_method")
        headers = {} if self.scopes is None else {"x-oauth-scopes": ",".join(self.scopes)}
        return web.json_response({"ok": True, **handler(call)}, headers=headers)

    def _refusal(self, error):
        return web.json_response({"ok": False, "error": error.words, **error.parameters})

    def _throttled(self, retry_after):
        headers = {"Retry-After": str(retry_after)}
        return web.json_response({"ok": False, "error": "ratelimited"}, status=429, headers=headers)

    def _limits(self, call):
        if call.method == "chat.postMessage":
            return [(call.chat, 7, 1), (call.chat, 16, 10), ("posts", 300, 60)]
        a_minute = {"chat.update": 50, "users.info": 100, "views.open": 100, "views.publish": 100}.get(call.method)
        return [(call.method, a_minute, 60)] if a_minute else []

    def _identity(self, _):
        grid = {"enterprise_id": self.enterprise} if self.enterprise else {}
        return {"user_id": self.bot_user, "bot_id": self.bot_id, "team_id": "T0001", **grid}

    def _issue_socket_url(self, _):
        self.tickets.append(f"fake-ticket-{next(self._serial)}")
        self._unused_tickets.add(self.tickets[-1])
        return {"url": f"{self.url.replace('http', 'ws')}/socket?ticket={self.tickets[-1]}&app_id=A0001"}

    def _post_message(self, call):
        arguments = call.arguments
        if not arguments.get("text") and not arguments.get("blocks"):
            raise ApiError("no_text")
        post = self._add_post(call.chat, arguments)
        unfurls = (arguments.get("unfurl_links"), arguments.get("unfurl_media")) != (False, False)
        post.previews = unfurls and "://" in post.text
        return {"channel": arguments["channel"], "ts": post.ref}

    def _add_post(self, chat, arguments):
        thread = arguments.get("thread_ts", "")
        post = Post(chat, self._next_ts(), thread=thread, reply_to=thread)
        post.show(*read_message(arguments), arguments)
        self.posts.append(post)
        return post

    def _update(self, call):
        post = self._live_post(call.chat, call.arguments["ts"])
        if post is None:
            raise ApiError("message_not_found")
        if utf16_length(call.arguments.get("text", "")) > 4000:
            raise ApiError("msg_too_long")
        post.show(*read_message(call.arguments), call.arguments)
        return {"channel": call.arguments["channel"], "ts": post.ref}

    def _stored(self, post, with_metadata=False):
        message = {"type": "message", "ts": post.ref, "user": self.bot_user, "bot_id": self.bot_id}
        message |= {key: post.wire[key] for key in ("text", "blocks") if post.wire.get(key)}
        message |= {"thread_ts": post.thread} if post.thread else {}
        metadata = post.wire.get("metadata")
        if with_metadata and metadata and re.fullmatch(r"[\w-]+", metadata["event_type"]):
            message["metadata"] = metadata
        return message

    def _history(self, call):
        if self.refuse_history:
            raise ApiError("missing_scope")
        query = call.arguments
        thread, posts = query.get("ts"), [post for post in self.posts if post.chat == call.chat and not post.deleted]
        shown = {post.ref for post in posts if post.wire.get("reply_broadcast")}
        everything = [self._stored(post, with_metadata=query.get("include_all_metadata") == "1") for post in posts]
        everything += [message for chat, message in self._written if chat == call.chat]

        def is_listed(message):
            # A thread's first message is listed whatever the times asked for (inferred from public reports).
            at, oldest, latest = float(message["ts"]), float(query.get("oldest", 0)), float(query.get("latest", "inf"))
            is_in_time = oldest <= at <= latest if query.get("inclusive") == "1" else oldest < at < latest
            is_there = message.get("thread_ts") == thread or (not thread and message["ts"] in shown)
            return message["ts"] == thread or (is_in_time and is_there)

        messages = sorted(filter(is_listed, everything), key=lambda message: float(message["ts"]))
        if call.method == "conversations.history":
            messages.reverse()
        start = int(query.get("cursor", 0))
        end = start + min(int(query.get("limit", 100)), self.page_size)
        more = {"response_metadata": {"next_cursor": str(end)}} if end < len(messages) else {}
        return {"messages": messages[start:end], "has_more": bool(more), **more}

    def _require_scope(self, scope):
        if self.scopes is not None and scope not in self.scopes:
            raise ApiError("missing_scope", needed=scope)

    def _user_info(self, call):
        self._require_scope("users:read")
        if call.arguments["user"] not in self._users:
            raise ApiError("user_not_found")
        return {"user": self._users[call.arguments["user"]]}

    def _open_view(self, call):
        trigger = call.arguments.get("trigger_id")
        if trigger not in self._triggers:
            raise ApiError("invalid_trigger_id")
        person, issued_at = self._triggers[trigger]
        if trigger in self._used_triggers:
            raise ApiError("exchanged_trigger_id")
        if self.now() - issued_at > 3:
            raise ApiError("expired_trigger_id")
        self.modals.append(modal := Modal(f"V{next(self._serial):04}", person, call.arguments["view"]))
        self._used_triggers.add(trigger)
        return {"view": {"id": modal.id}}

    def _publish_view(self, call):
        if not self.has_home_tab:
            raise ApiError("not_enabled")
        person = f"slack:{call.arguments['user_id']}"
        home = self.homes.get(person) or Home()
        home.show(call.arguments["view"])
        self.homes[person] = home
        return {"view": {"type": "home"}}

    def _conversation_info(self, call):
        """The page of the conversation object: `is_ext_shared` is set once another organisation has joined."""
        self._require_scope("channels:read")
        name = {"name": self.chat_names[call.chat]} if call.chat in self.chat_names else {}
        return {"channel": {"id": _native(call.chat), "is_ext_shared": call.chat in self.shared_chats, **name}}

    def _conversations_of_user(self, call):
        query = call.arguments
        self._require_scope("channels:read")
        if int(query.get("limit", 100)) >= 1000:
            raise ApiError("invalid_limit")
        theirs = sorted(_native(chat) for chat, person in self._members if _native(person) == query["user"])
        # The method's page: `types` defaults to public_channel. Here a private channel's id starts with G.
        kinds, wanted = {"C": "public_channel", "G": "private_channel"}, query.get("types", "public_channel").split(",")
        channels = [{"id": channel} for channel in theirs if kinds.get(channel[0]) in wanted]
        start = int(query.get("cursor", 0))
        end = start + min(int(query.get("limit", 100)), self.page_size)
        cursor = str(end) if end < len(channels) else ""
        return {"channels": channels[start:end], "response_metadata": {"next_cursor": cursor}}

    def _begin_upload(self, call):
        if int(call.arguments["length"]) < 1:
            raise ApiError("invalid_arguments")
        file_id = f"F{next(self._serial):04}"
        self._uploads[file_id] = dict(call.arguments)
        return {"file_id": file_id, "upload_url": f"{self.url}/upload/{file_id}"}

    def _complete_upload(self, call):
        files = json.loads(call.arguments["files"])
        uploads = [self._uploads.pop(file["id"], {}) for file in files]
        if any(len(upload.get("content", b"")) != int(upload.get("length", -1)) for upload in uploads):
            raise ApiError("file_not_found")
        comment = {"text": call.arguments.get("initial_comment", "")}
        comment["blocks"] = json.loads(call.arguments.get("blocks", "[]"))
        post = self._add_post(call.chat, call.arguments | comment)
        post.files = {upload["filename"]: upload["content"] for upload in uploads}
        return {"files": files}

    def _file_object(self, file):
        address = f"{self.url}/files-pri/T0001-{file.id}/download/{quote(file.name, safe='', errors='replace')}"
        described = {"id": file.id, "name": file.name, "size": len(file.content), "mimetype": file.mime_type}
        return described | {"mode": "hosted", "is_external": False, "url_private_download": address}

    def _file_info(self, call):
        if not self.can_read_files:
            raise ApiError("missing_scope", needed="files:read")
        file = self._attached.get(call.arguments["file"])
        if file is None or file.deleted:
            raise ApiError("file_deleted" if file else "file_not_found")
        return {"file": self._file_object(file) | file.overrides}

    def _download(self, file, request):
        signed_in = request.headers.get("Authorization") == f"Bearer {self.bot_token}" and not self.token_revoked
        if not signed_in or not self.can_read_files or self.downloads_need_sign_in:
            return web.Response(body=SIGN_IN_PAGE, content_type="text/html")
        if file is None:
            return web.Response(status=404)
        if file.redirect:
            return web.Response(status=302, headers={"Location": file.redirect})
        headers = {"Content-Disposition": "attachment"}
        return web.Response(body=file.content, content_type=file.mime_type, headers=headers)


def _stub(file):
    return {"id": file.id, "mode": "file_access", "file_access": "check_file_info", "created": 0, "user": ""}


def _native(chat):
    return chat.removeprefix("slack:")


def _envelope_type(payload):
    if "command" in payload:
        return "slash_commands"
    return "interactive" if payload.get("type") in ("block_actions", "view_submission") else "events_api"
