"""What the fakes share: the interface that tests drive, the call log, faults, rate limits and redelivery."""

import asyncio
import mimetypes
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from math import ceil
from urllib.parse import urlsplit

import aiohttp
from aiohttp import web

LOOPBACK = "127.0.0.1"
DOWNLOAD = "download"
"""The method under which a request for a file's content is logged, and by which `fail` finds it."""


def utf16_length(text):
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


@dataclass(eq=False)
class Post:
    """A message from the bot, as its readers see it."""

    chat: str
    ref: str
    thread: str = ""
    reply_to: str = ""
    versions: list[str] = field(default_factory=list)
    shown_at: list[float] = field(default_factory=list, repr=False)
    """For each version, by `time.monotonic`."""
    button_data: dict[str, str] = field(default_factory=dict)
    """By label, as the buttons are now."""
    past_button_data: dict[str, str] = field(default_factory=dict, repr=False)
    files: dict[str, bytes] = field(default_factory=dict, repr=False)
    pings: list[str] = field(default_factory=list)
    """Every mention or command that was live in any version."""
    previews: bool = False
    """Whether the platform was left free to fetch a link in it."""
    deleted: bool = False
    wire: dict = field(default_factory=dict, repr=False)
    """The arguments that it was posted with, overlaid by those of its edits."""

    @property
    def text(self):
        return self.versions[-1]

    @property
    def buttons(self):
        return list(self.button_data)

    @property
    def notified(self):
        """The ids of the people whom it has mentioned by id."""
        return sorted({ping for ping in self.pings if ping.startswith(("slack:", "telegram:"))})

    def show(self, text, button_data, pings, wire):
        self.versions.append(text)
        self.shown_at.append(time.monotonic())
        self.button_data = button_data
        self.past_button_data |= button_data
        self.pings += pings
        self.wire |= wire


@dataclass(eq=False)
class Attached:
    """A file from a person."""

    id: str
    chat: str
    name: str
    content: bytes = field(repr=False)
    deleted: bool = False
    overrides: dict = field(default_factory=dict)
    """Laid over what the platform says when it is asked about the file."""
    redirect: str = ""
    """Where a request for its content is sent on to."""

    @property
    def mime_type(self):
        return mimetypes.guess_type(self.name)[0] or "application/octet-stream"


@dataclass(eq=False)
class Delivery:
    payload: dict
    attempts: int = 0
    acknowledged: bool = False


@dataclass(eq=False)
class Said:
    """Something that a person did. It reaches the bot as one delivery or more."""

    chat: str = ""
    ref: str = ""
    thread: str = ""
    deliveries: list[Delivery] = field(default_factory=list, repr=False)
    files: list[Attached] = field(default_factory=list)

    @property
    def acknowledged(self):
        return all(delivery.acknowledged for delivery in self.deliveries)

    @property
    def attempts(self):
        return min(delivery.attempts for delivery in self.deliveries)


@dataclass(eq=False)
class Call:
    method: str
    chat: str
    at: float
    arguments: dict = field(repr=False)
    outcome: int | str | None = None
    """None while it is open; then "ok", the platform's error, or the fault that it met."""


@dataclass
class Fault:
    how: int | str
    times: int | None
    chat: str | None
    methods: frozenset[str] | None
    containing: str
    retry_after: int

    def hits(self, call):
        return (
            self.times != 0
            and self.chat in (None, call.chat)
            and (self.methods is None or call.method in self.methods)
            and self.containing in call.arguments.get("text", "")
        )


class ApiError(Exception):
    """The platform says no, in its own words."""

    def __init__(self, words, status=400, **parameters):
        super().__init__(words)
        self.words, self.status, self.parameters = words, status, parameters


class FakePlatform(ABC):
    platform: str
    posting_methods: frozenset[str]
    """The calls that change what a chat shows."""
    file_lookup: str
    """The call that comes before a download."""
    member_lookup: str
    """The call that says who is in a chat."""

    def __init__(self, *, now=time.time, rate_limits=False):
        self.now = now
        self.rate_limits = rate_limits
        self.retry_pause = 0.05
        """Real seconds between attempts to deliver over HTTP. The platforms wait longer, and give up in the end."""
        self.posts: list[Post] = []
        self.calls: list[Call] = []
        self.token_revoked = False
        self._pending: list[Delivery] = []
        self._faults: list[Fault] = []
        self._refusals = []
        self._attached: dict[str, Attached] = {}
        self._gone = set()
        self.chat_names = {}
        """What each shared chat is called, for those that a test has named."""
        self._members = set()
        self._usage = defaultdict(list)
        self._serial = count(1)
        self._change = asyncio.Event()
        self._port = 0
        self._runner = None

    async def __aenter__(self):
        await self.come_up()
        self._client = aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=10))
        self._pusher = asyncio.create_task(self._push_over_http())
        return self

    async def __aexit__(self, *_):
        self._pusher.cancel()
        with suppress(asyncio.CancelledError):
            await self._pusher
        await self._client.close()
        await self.go_down()

    @property
    def url(self):
        return f"http://{LOOPBACK}:{self._port}"

    # People

    @abstractmethod
    def settings(self, base_url=None):
        """The adapter's arguments. With `base_url`, the bot's own server, they are those for delivery over HTTP."""

    @abstractmethod
    def person(self, number): ...

    @abstractmethod
    def dm(self, number): ...

    @abstractmethod
    def group(self, number): ...

    @abstractmethod
    def handle(self, number):
        """What to type to mention a person."""

    @abstractmethod
    def new_thread(self, chat):
        """Open a Slack thread or a Telegram topic, unseen by the bot, and return its id."""

    async def say(self, text, person=1, chat=None, mention=False, reply_to=None, thread=None, files=None):
        """Type `text` in `chat`: by default that of `reply_to`, or else the person's DM. `files` is bytes by name."""
        chat = chat or (reply_to.chat if reply_to else self.dm(person))
        thread = thread or (reply_to.thread if reply_to else "")
        self.join(chat, person)
        attached = [self.attach(chat, name, content) for name, content in (files or {}).items()]
        said = self._say(text, person, chat, mention, reply_to, thread, attached)
        said.files = attached
        return said

    def join(self, chat, person):
        """Whoever writes in a chat has joined it too."""
        self._members.add((chat, self.person(person)))

    def leave(self, chat, person):
        self._members.discard((chat, self.person(person)))

    def attach(self, chat, name, content):
        """Give the platform a file without any message, for `inject`."""
        assert content, "neither platform takes an empty file"
        file = Attached(f"F{next(self._serial):04}", chat, name, content)
        self._attached[file.id] = file
        return file

    async def press(self, post, label, person=1, *, stale=False):
        """With `stale`, the button may be one that an edit has since removed."""
        buttons = post.past_button_data if stale else post.button_data
        assert label in buttons, f"no button {label!r} on {post}"
        return self._deliver(Said(post.chat, post.ref, post.thread), self._press(post, buttons[label], person))

    async def inject(self, payload):
        """Deliver a payload in the platform's own format."""
        return self._deliver(Said(), payload)

    async def acknowledged(self, said):
        await self.until(lambda: said.acknowledged)

    async def redeliver(self, said):
        """Deliver it again, as if the acknowledgement had been lost."""
        for delivery in said.deliveries:
            delivery.acknowledged = False
            self._enqueue(delivery)

    # Watching

    async def until(self, predicate, timeout=30):
        """Return `predicate()` once it is true. The timeout only turns a hang into a readable failure."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while not (result := predicate()):
                    await self._change.wait()
                return result
        raise AssertionError(f"Still waiting after {timeout} s.\nPosts: {self.posts}\nLast calls: {self.calls[-5:]}")

    async def post_with(self, text, chat=None):
        """The first post that shows `text`, once there is one."""
        shown = lambda post: text in post.text and chat in (None, post.chat) and not post.deleted  # noqa: E731
        return await self.until(lambda: next(filter(shown, self.posts), None))

    def calls_to(self, *methods):
        """By default, the posts, edits and uploads."""
        return [call for call in self.calls if call.method in (methods or self.posting_methods)]

    # Faults

    def fail(self, how, times=1, *, chat=None, methods=None, containing="", retry_after=1):
        """Make the next `times` posts and edits fail, or with `times=None`, all until `heal`.

        429, 500 and 503 are answered with nothing done. "drop" and "hang" do the work and never answer.
        `methods` names other calls to hit, or is "all". `containing` picks calls by their text.

        `methods=["download"]` hits requests for a file's content. Two faults hit only those: "cut" breaks off half
        way through the body, and "short" sends half of it as a complete response.
        """
        assert how in (429, 500, 502, 503, "drop", "hang", "cut", "short")
        if how in ("cut", "short"):
            assert methods is None or list(methods) == [DOWNLOAD]
            methods = [DOWNLOAD]
        methods = None if methods == "all" else frozenset(methods or self.posting_methods)
        self._faults.append(Fault(how, times, chat, methods, containing, retry_after))
        self._changed()

    def refuse(self, words, *, chat=None, methods=None, when=lambda call: True):
        """Answer posts and edits with this error, in the platform's own words, until `heal`."""
        self._refusals.append((words, chat, methods or self.posting_methods, when))

    def heal(self):
        """End all that `fail` and `refuse` began. A hanging call is dropped."""
        self._refusals.clear()
        self._faults.clear()
        self._changed()

    def remove_chat(self, chat):
        self._gone.add(chat)

    def restore_chat(self, chat):
        self._gone.discard(chat)

    def delete(self, post):
        """A `Post`, or one of a `Said`'s files."""
        post.deleted = True
        self._changed()

    def revoke_token(self):
        self.token_revoked = True
        self._changed()

    async def go_down(self):
        """Cut every connection and refuse new ones."""
        if runner := self._runner:
            self._runner = None
            for site in runner.sites:
                await site.stop()
            for connection in runner.server.connections:
                if connection.transport:
                    connection.transport.abort()
            await runner.cleanup()

    async def come_up(self):
        app = web.Application(client_max_size=64 << 20)
        app.add_routes(self._routes())
        self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, LOOPBACK, self._port).start()
        self._port = self._runner.addresses[0][1]

    # For each platform to fill in

    @abstractmethod
    def _routes(self): ...

    @abstractmethod
    def _say(self, text, person, chat, mention, reply_to, thread, files): ...

    @abstractmethod
    def _press(self, post, data, person):
        """The payload of a press."""

    @abstractmethod
    async def _perform(self, call, request):
        """Carry out an API call and return its response, or raise `ApiError`."""

    @abstractmethod
    def _download(self, file, request):
        """The response to a request for a file's content. `file` is None if there is no such file."""

    @abstractmethod
    def _refusal(self, error): ...

    @abstractmethod
    def _throttled(self, retry_after): ...

    @abstractmethod
    def _limits(self, call):
        """The (key, calls, seconds) windows that a call counts in."""

    @abstractmethod
    def _push_target(self):
        """The URL that deliveries are posted to, if there is one."""

    @abstractmethod
    async def _push(self, url, delivery):
        """Post a delivery once, and say whether it was acknowledged."""

    # Plumbing

    def _changed(self):
        self._change.set()
        self._change = asyncio.Event()

    def _deliver(self, said, *payloads):
        said.deliveries = [Delivery(payload) for payload in payloads]
        for delivery in said.deliveries:
            self._enqueue(delivery)
        return said

    def _enqueue(self, delivery):
        if delivery not in self._pending:
            self._pending.append(delivery)
        self._changed()

    def _acknowledge(self, delivery):
        delivery.acknowledged = True
        if delivery in self._pending:
            self._pending.remove(delivery)
        self._changed()

    def _live_post(self, chat, ref):
        return next((post for post in self.posts if (post.chat, post.ref, post.deleted) == (chat, ref, False)), None)

    async def _push_over_http(self):
        while True:
            url = await self.until(lambda: self._pending and self._push_target(), timeout=None)
            assert urlsplit(url).hostname == LOOPBACK, "a fake talks only to loopback"
            delivery = self._pending[0]
            try:
                acknowledged = await self._push(url, delivery)
            except (aiohttp.ClientError, TimeoutError):
                acknowledged = False
            delivery.attempts += 1
            if acknowledged:
                self._acknowledge(delivery)
            else:
                self._changed()
                await asyncio.sleep(self.retry_pause)

    def _live_file(self, file_id):
        file = self._attached.get(file_id)
        return None if file is None or file.deleted else file

    async def _serve_download(self, request):
        file = self._attached.get(request.match_info["file"])
        return await self._answer(request, DOWNLOAD, file.chat if file else "", {"file": request.match_info["file"]})

    async def _answer(self, request, method, chat, arguments):
        call = Call(method, chat, self.now(), arguments)
        self.calls.append(call)
        self._changed()
        try:
            return await self._answer_with_faults(call, request)
        finally:
            self._changed()

    async def _answer_with_faults(self, call, request):
        fault = self._fault_for(call)
        if fault and fault.times:
            fault.times -= 1
        if fault and isinstance(fault.how, int):
            call.outcome = fault.how
            if fault.how == 429:
                return self._throttled(fault.retry_after)
            return web.Response(status=fault.how, text="<h1>Trouble</h1>", content_type="text/html")
        if wait := self._over_limit(call):
            call.outcome = 429
            return self._throttled(wait)
        try:
            for words, chat, methods, when in self._refusals:
                if chat in (None, call.chat) and call.method in methods and when(call):
                    raise ApiError(words, 403 if words.startswith("Forbidden") else 400)
            if call.method == DOWNLOAD:
                response = self._download(self._live_file(call.arguments["file"]), request)
            else:
                response = await self._perform(call, request)
            call.outcome = "ok"
        except ApiError as error:
            response, call.outcome = self._refusal(error), error.words
        if fault:
            call.outcome = fault.how
            self._changed()
            if fault.how in ("cut", "short"):
                return await self._send_half(response, request, admit=fault.how == "cut")
            if fault.how == "hang":
                await self.until(lambda: fault not in self._faults, timeout=None)
            request.transport.abort()
        return response

    async def _send_half(self, whole, request, *, admit):
        body = whole.body or b""
        half = web.StreamResponse(status=whole.status, headers=whole.headers)
        half.content_length = len(body) if admit else len(body) // 2
        half.force_close()
        await half.prepare(request)
        await half.write(body[: len(body) // 2])
        return half

    def _fault_for(self, call):
        return next((fault for fault in self._faults if fault.hits(call)), None)

    def _over_limit(self, call):
        """Seconds to wait, or 0 if the call may go ahead."""
        windows = self._limits(call) if self.rate_limits else []
        for key, calls, seconds in windows:
            used = self._usage[key, seconds]
            if len(used) >= calls and used[-calls] + seconds > call.at:
                return ceil(used[-calls] + seconds - call.at)
        for key, _, seconds in windows:
            self._usage[key, seconds].append(call.at)
        return 0
