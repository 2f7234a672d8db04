"""Telegram's Bot API on loopback, with long polling and webhooks."""

import asyncio
import json
import re
from contextlib import suppress

from aiohttp import web

from tests.support.fakes.platform import LOOPBACK, ApiError, FakePlatform, Post, Said, utf16_length
from tests.support.fakes.restrictions import TelegramRestrictions
from tests.support.fakes.telegram_clients import cut
from tests.support.fakes.telegram_text import find_entities, read_message

_JSON_ARGUMENTS = {
    "scope",
    "allowed_updates",
    "caption_entities",
    "commands",
    "entities",
    "link_preview_options",
    "reply_markup",
    "reply_parameters",
}
_GIFTS = ("unlimited_gifts", "limited_gifts", "unique_gifts", "premium_subscription", "gifts_from_channels")
_REST_OF_A_CHAT = {"accent_color_id": 0, "max_reaction_count": 1, "accepted_gift_types": dict.fromkeys(_GIFTS, False)}


class FakeTelegram(TelegramRestrictions, FakePlatform):
    """The bot has privacy mode off, so it hears everything in a group."""

    platform = "telegram"
    posting_methods = frozenset({"sendMessage", "editMessageText", "sendDocument"})
    file_lookup = "getFile"
    member_lookup = "getChatMember"
    token = "424242:fake-telegram-key_0123456789abcdefgh"
    webhook_secret = "fake-webhook-secret"
    bot = {"id": 424242, "is_bot": True, "first_name": "Handrail", "username": "handrail_bot"}
    secrets = [token.partition(":")[2], webhook_secret]

    def __init__(self, **options):
        super().__init__(**options)
        self.webhook = {}
        self.client = "android"
        """Whose way of cutting a long text people's messages follow."""
        self.says_privacy_is_on = False
        self.unfetchable = set()
        """The ids of files that getFile calls temporarily unavailable."""
        self.standing = {}
        """By chat and person, the fields that getChatMember gives in place of "member" or "left"."""
        self.never_met = set()
        """The people whom the bot may neither mention nor look up."""
        self.menus, self.group_menus = {}, {}
        """By language, each command's description. The menu for every other language is under ""."""
        self._names = {}
        self._webhook_error = {}
        self._conflict = False
        self._newest_poll = None
        self._offered = set()
        self._authors = {}
        self._messages = {}
        self._allowed = set()
        self._migrations = {}
        self._linked = set()
        self._deleted_topics = set()
        next(self._serial)  # 1 is the General topic

    def settings(self, base_url=None):
        webhook = {"webhook_url": f"{base_url}/telegram/updates", "webhook_secret": self.webhook_secret}
        return {"token": self.token, "api_url": self.url, **(webhook if base_url else {})}

    def person(self, number):
        return f"telegram:{1000 + number}"

    def dm(self, number):
        return self.person(number)

    def group(self, number):
        return f"telegram:{-1_000_000_000_000 - number}"

    def handle(self, number):
        return f"@person{number}"

    def new_thread(self, chat):
        return str(next(self._serial))

    def set_profile(self, person, name):
        """Give a person a display name. Anyone else has their id for a name."""
        self._names[self.person(person)] = name

    def message(self, chat, person=1, **fields):
        """A message in Telegram's own format, for `inject({"message": …})`."""
        return self._written(fields, person, chat, None, "")

    def file_object(self, file):
        """What every kind of attachment has in common, for `message`."""
        return {"file_id": file.id, "file_unique_id": f"unique-{file.id}", "file_size": len(file.content)}

    async def open_link(self, link, person=1):
        """Open a link to the bot, and press Start."""
        [payload] = re.fullmatch(rf"https://t\.me/{self.bot['username']}\?start=([A-Za-z0-9_-]{{1,64}})", link).groups()
        return await self.say(f"/start {payload}", person=person)

    def conflict(self, on=True):
        """Answer polls with 409, as when another process has the token."""
        self._conflict = on
        self._changed()

    def migrate(self, chat, new_chat):
        """Make a group a supergroup, without the service messages that `announce_migration` sends."""
        self._migrations[chat] = _native(new_chat)
        self._members |= {(new_chat, person) for where, person in self._members if where == chat}

    async def announce_migration(self, chat, side):
        """Send the service message of the old chat ("to") or the new ("from"), as in the Bot API's Message."""
        new = self._migrations[chat]
        if side == "to":
            message = self.message(chat, migrate_to_chat_id=new)
            message["chat"]["type"] = "group"
        else:
            message = self.message(f"telegram:{new}", migrate_from_chat_id=_native(chat))
        return await self.inject({"message": message})

    def delete_topic(self, chat, thread):
        self._deleted_topics.add((chat, thread))

    # What people do

    def _say(self, text, person, chat, mention, reply_to, thread, files):
        if mention:
            name = "@" + self.bot["username"]
            text = re.sub(r"^/\w+", rf"\g<0>{name}", text) if text.startswith("/") else f"{name} {text}"
        if not files:
            contents = [{"text": part, "entities": find_entities(part)} for part in cut(text, self.client)]
        else:
            assert utf16_length(text) <= 1024, "too long for a caption"
            # Bot API, Message.media_group_id: each file of an album is a message. Only one of them has the caption.
            album = {"media_group_id": str(next(self._serial))} if len(files) > 1 else {}
            documents = [
                self.file_object(file) | {"file_name": file.name, "mime_type": file.mime_type} for file in files
            ]
            contents = [{"document": document} | album for document in documents]
            contents[-1] |= {"caption": text, "caption_entities": find_entities(text)} if text else {}
        messages = [self._written(content, person, chat, reply_to, thread) for content in contents]
        said = Said(chat, str(messages[0]["message_id"]), thread)
        return self._deliver(said, *({"message": message} for message in messages))

    async def edit(self, said, text):
        """Bot API, Update.edited_message: it is the whole message again, with an `edit_date`."""
        changed = {"text": text, "entities": find_entities(text), "edit_date": int(self.now())}
        self._messages[said.ref] |= changed
        return await self.inject({"edited_message": dict(self._messages[said.ref])})

    def _written(self, content, person, chat, reply_to, thread):
        ref = str(next(self._serial))
        self._authors[ref] = self._user(person)
        message = self._message(chat, ref, self._user(person), thread) | content
        self._messages[ref] = dict(message)
        if reply_to:
            author = self._authors.get(reply_to.ref, self.bot)
            # Bot API, Message.reply_to_message: it is the whole message, less what that one replies to.
            original = self._messages.get(reply_to.ref) or self._message(chat, reply_to.ref, author, reply_to.thread)
            message["reply_to_message"] = dict(original)
            if not thread and _native(chat) < 0:
                message["message_thread_id"] = int(reply_to.ref)
        elif thread:
            opening = {"forum_topic_created": {"name": "A topic", "icon_color": 0}}
            message["reply_to_message"] = self._message(chat, thread, self.bot, thread) | opening
        return message

    def _press(self, post, data, person):
        query = {"id": f"query-{next(self._serial)}", "from": self._user(person), "chat_instance": "1", "data": data}
        return {"callback_query": query | {"message": self._message(post.chat, post.ref, self.bot, post.thread)}}

    def _user(self, person):
        return {"id": _native(self.person(person)), "is_bot": False, **self._name(self.person(person))}

    def _name(self, person):
        first, _, last = self._names.get(person, person).partition(" ")
        return {"first_name": first, **({"last_name": last} if last else {})}

    def _message(self, chat, ref, author, thread):
        return {
            "message_id": int(ref),
            "date": int(self.now()),
            "from": author,
            "chat": {"id": _native(chat), "type": "private" if _native(chat) > 0 else "supergroup"}
            | ({"title": self.chat_names[chat]} if chat in self.chat_names else {}),
            **({"message_thread_id": int(thread), "is_topic_message": True} if thread else {}),
        }

    # Delivery

    def _deliver(self, said, *updates):
        # Bot API, getUpdates: no update is made of a kind that the latest `allowed_updates` leaves out.
        wanted = [update for update in updates if not self._allowed or update.keys() & self._allowed]
        return super()._deliver(said, *({"update_id": next(self._serial), **update} for update in wanted))

    def _enqueue(self, delivery):
        self._offered.discard(delivery)
        super()._enqueue(delivery)
        self._pending.sort(key=lambda delivery: delivery.payload["update_id"])

    def _push_target(self):
        return self.webhook.get("url")

    async def _push(self, url, delivery):
        headers = {"X-Telegram-Bot-Api-Secret-Token": self.webhook.get("secret_token", "")}
        status = None
        try:
            async with self._client.post(url, json=delivery.payload, headers=headers) as response:
                status = response.status
            return 200 <= status < 300
        finally:
            if status != 200:
                complaint = f"Wrong response from the webhook: {status}" if status else "Connection refused"
                self._webhook_error = {"last_error_date": int(self.now()), "last_error_message": complaint}

    async def _get_updates(self, call):
        self._newest_poll = call
        self._changed()
        self._check_poll(call)
        for delivery in self._offered & set(self._pending):
            if delivery.payload["update_id"] < int(call.arguments.get("offset", 0)):
                self._acknowledge(delivery)
        with suppress(TimeoutError):
            async with asyncio.timeout(min(int(call.arguments.get("timeout", 0)), 50)):
                await self.until(lambda: self._check_poll(call) or self._pending or self._fault_for(call), timeout=None)
        batch = self._pending[:100]
        for delivery in batch:
            delivery.attempts += 1
        self._offered.update(batch)
        return [delivery.payload for delivery in batch]

    def _check_poll(self, call):
        if self.token_revoked:
            raise ApiError("Unauthorized", 401)
        if self.webhook:
            raise ApiError("Conflict: can't use getUpdates method while webhook is active", 409)
        if self._conflict or self._newest_poll is not call:
            raise ApiError("Conflict: terminated by other getUpdates request", 409)

    # The Bot API

    def _routes(self):
        return [
            web.post("/bot{token}/{method}", self._serve_api),
            web.get("/file/bot{token}/documents/{file}", self._serve_download),
        ]

    async def _serve_api(self, request):
        arguments = {}
        for name, value in (await request.post()).items():
            if isinstance(value, web.FileField):
                with value.file:
                    arguments[name] = {value.filename: value.file.read()}
            else:
                arguments[name] = json.loads(value) if name in _JSON_ARGUMENTS else value
        chat = f"telegram:{arguments['chat_id']}" if "chat_id" in arguments else ""
        return await self._answer(request, request.match_info["method"], chat, arguments)

    async def _perform(self, call, request):
        if request.match_info["token"] != self.token or self.token_revoked:
            raise ApiError("Unauthorized", 401)
        self._allowed = set(call.arguments.get("allowed_updates", self._allowed))
        if call.method == "getUpdates":
            return web.json_response({"ok": True, "result": await self._get_updates(call)})
        if call.chat:
            self._check_chat(call.chat, call.method)
        handler = {
            "getMe": lambda _: self.bot | {"can_read_all_group_messages": not self.says_privacy_is_on},
            "getChat": self._get_chat,
            "getChatMember": self._chat_member,
            "setMyCommands": self._set_commands,
            "setWebhook": self._set_webhook,
            "deleteWebhook": self._set_webhook,
            "getWebhookInfo": self._webhook_info,
            "sendMessage": self._send,
            "sendDocument": self._send,
            "editMessageText": self._edit,
            "answerCallbackQuery": lambda _: True,
            "getFile": self._get_file,
        }.get(call.method)
        if handler is None:
            raise ApiError("Not Found", 404)
        return web.json_response({"ok": True, "result": handler(call)})

    def _refusal(self, error):
        body = {"ok": False, "error_code": error.status, "description": error.words}
        return web.json_response(
            body | ({"parameters": error.parameters} if error.parameters else {}), status=error.status
        )

    def _throttled(self, retry_after):
        return self._refusal(ApiError(f"Too Many Requests: retry after {retry_after}", 429, retry_after=retry_after))

    def _limits(self, call):
        if call.method not in self.posting_methods:
            return []
        in_group = [(call.chat, 20, 60)] if call.chat.startswith("telegram:-") else []
        return [(call.chat, 7, 1), (call.chat, 16, 10), ("all", 30, 1), *in_group]

    def _check_chat(self, chat, method):
        if not re.fullmatch(r"telegram:-?\d+", chat):
            raise ApiError("Bad Request: chat not found")
        if chat in self._gone:
            why = "blocked by the user" if _native(chat) > 0 else "kicked from the supergroup chat"
            raise ApiError(f"Forbidden: bot was {why}", 403)
        # telegram-bot-api, Client::check_chat_access: a send reports the move, and an edit does not. That getChatMember
        # does too is inferred from other bots' handling of it.
        if chat in self._migrations and method.startswith(("send", "getChatMember")):
            words = "Bad Request: group chat was upgraded to a supergroup chat"
            raise ApiError(words, migrate_to_chat_id=self._migrations[chat])

    def _get_chat(self, call):
        if call.chat in self.never_met:
            raise ApiError("Bad Request: chat not found")
        kind = {"type": "private", **self._name(call.chat)} if _native(call.chat) > 0 else {"type": "supergroup"}
        kind |= {"title": self.chat_names[call.chat]} if call.chat in self.chat_names else {}
        return {"id": _native(call.chat), **kind, **_REST_OF_A_CHAT}

    def _chat_member(self, call):
        if (user := int(call.arguments["user_id"])) == self.bot["id"]:
            return {"status": "member", "user": self.bot}
        key = (call.chat, f"telegram:{user}")
        usual = {"status": "member" if key in self._members else "left"}
        return self.standing.get(key, usual) | {"user": {"id": user, "is_bot": False, "first_name": "Someone"}}

    def _set_commands(self, call):
        language = call.arguments.get("language_code", "")
        menu = {each["command"]: each["description"] for each in call.arguments["commands"]}
        if not re.fullmatch("([a-z]{2})?", language):
            raise ApiError("Bad Request: invalid language code specified")
        if len(menu) > 100 or not all(re.fullmatch("[a-z0-9_]{1,32}", command) for command in menu):
            raise ApiError("Bad Request: BOT_COMMAND_INVALID")
        if not all(0 < len(description) <= 256 for description in menu.values()):
            raise ApiError("Bad Request: BOT_COMMAND_DESCRIPTION_INVALID")
        is_for_groups = call.arguments.get("scope") == {"type": "all_group_chats"}
        (self.group_menus if is_for_groups else self.menus)[language] = menu
        return True

    def _set_webhook(self, call):
        url = call.arguments.get("url")
        if url and not url.startswith(f"http://{LOOPBACK}:"):
            raise ApiError("Bad Request: bad webhook: Failed to resolve host")
        if call.arguments.get("drop_pending_updates") == "true":
            self._pending.clear()
        self.webhook = call.arguments if url else {}
        return True

    def _webhook_info(self, _):
        info = {"url": self.webhook.get("url", ""), "pending_update_count": len(self._pending)}
        return info | {"has_custom_certificate": False} | self._webhook_error

    def _send(self, call):
        arguments = call.arguments
        thread = arguments.get("message_thread_id", "")
        if thread == "1" or (call.chat, thread) in self._deleted_topics:
            raise ApiError("Bad Request: message thread not found")
        files = arguments.get("document", {})
        if not all(files.values()):
            raise ApiError("Bad Request: file must be non-empty")
        if any(len(content) > 50 << 20 for content in files.values()):
            raise ApiError("Request Entity Too Large", 413)
        post = Post(call.chat, str(next(self._serial)), thread, self._reply_target(call), files=files)
        self._show(post, arguments)
        self.posts.append(post)
        return self._message(post.chat, post.ref, self.bot, thread)

    def _get_file(self, call):
        file = self._live_file(call.arguments["file_id"])
        if file is None:
            raise ApiError("Bad Request: invalid file_id")
        if len(file.content) > 20 << 20:
            raise ApiError("Bad Request: file is too big")
        if file.id in self.unfetchable:
            raise ApiError("Bad Request: wrong file_id or the file is temporarily unavailable")
        self._linked.add(file)
        return self.file_object(file) | {"file_path": f"documents/{file.id}"} | file.overrides

    def _download(self, file, request):
        if request.match_info["token"] != self.token or self.token_revoked or file not in self._linked:
            raise ApiError("Not Found", 404)
        if file.redirect:
            return web.Response(status=302, headers={"Location": file.redirect})
        return web.Response(body=file.content, content_type="application/octet-stream")

    def _reply_target(self, call):
        reply = call.arguments.get("reply_parameters")
        ref = str(reply["message_id"]) if reply else ""
        if not reply or ref in self._authors or self._live_post(call.chat, ref):
            return ref
        if not reply.get("allow_sending_without_reply"):
            raise ApiError("Bad Request: message to be replied not found")
        return ""

    def _edit(self, call):
        post = self._live_post(call.chat, call.arguments["message_id"])
        if post is None:
            raise ApiError("Bad Request: message to edit not found")
        if read_message(call.arguments)[:2] == (post.text, post.button_data):
            raise ApiError("Bad Request: message is not modified: specified new message content is exactly the same")
        self._show(post, call.arguments)
        return self._message(post.chat, post.ref, self.bot, post.thread)

    def _show(self, post, arguments):
        text, buttons, pings = read_message(arguments)
        if self.never_met.intersection(pings):
            raise ApiError("Bad Request: user not found")
        post.show(text, buttons, pings, arguments)
        post.previews |= "://" in post.text and not arguments.get("link_preview_options", {}).get("is_disabled")


def _native(chat):
    return int(chat.removeprefix("telegram:"))
