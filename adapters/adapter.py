"""What the bot needs from a chat platform: an `Adapter` that carries messages, and a `Platform` that describes it."""

from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from pydantic import SecretStr

from handrail.adapters.messages import (
    Card,
    Form,
    Incoming,
    Message,
    Move,
    Panel,
    Place,
    Press,
    Profile,
    Reference,
    Submission,
    Upload,
)
from handrail.adapters.shared.findings import Finding
from handrail.adapters.shared.settings import Section

if TYPE_CHECKING:
    from aiohttp import web

FieldErrors = Mapping[str, str]
"""What is wrong with a submission, by the name of each field at fault."""
Accept = Callable[[Message | Press | Submission | Move], Awaitable[FieldErrors | None]]
"""Returns once the message is durable. If it raises, the platform must not be told that the message arrived.

If it returns errors, the submission was not stored, and the form must stay open and show them.
"""
RATE_MARGIN = 1.005
"""The platform's clock need not run exactly as fast as this one."""


@dataclass(frozen=True)
class Rate:
    """One of a platform's rate limits: a call every `interval` seconds, in bursts of up to `burst`."""

    key: str
    """Calls with the same key share the limit."""
    interval: float
    burst: int
    counted: int = 300
    """How many of the latest calls count against the next."""

    @classmethod
    def at_most(cls, key: str, calls: int, seconds: float, *, burst: int) -> "Rate":
        """A limit of `calls` in any `seconds`. All of them can be used, but they are spread so that no wait is long.

        After a burst, the rest of the calls are spaced evenly over the period. The burst comes back when it is over.
        """
        return cls(key, seconds * RATE_MARGIN / (calls - burst + 1), burst, counted=calls)


class Adapter(Protocol):
    """Makes each outgoing call once and raises a `PlatformError` if it fails. Order and retries are the caller's."""

    platform: str

    async def listen(self, accept: Accept) -> None:
        """Receive until cancelled, retrying through outages. Raises `Misconfigured` if a setting is refused."""

    async def close(self) -> None:
        """Release connections. Until then the adapter can send, whether or not it is listening."""

    def problem(self) -> str | None:
        """Say why messages have not been getting through for a while, with the fix. Return None if they have."""

    def rates(self, place: Place, *, editing: bool) -> Sequence[Rate]:
        """Return the rate limits that one post, or one edit, counts against. A `Throttled` pauses the first."""

    def split(self, card: Card) -> list[Card]:
        """Cut a card into parts that each fit one message, losing nothing.

        The last text part has the buttons, and each file is a part of its own after it. Every part leaves room
        for one more `Text` of 100 characters, so that the caller can label it.
        """

    async def send(self, place: Place, part: Card, *, key: str, reply_to: str = "") -> str:
        """Post one part from `split`, and return its `ref` (empty if it has none). `find` looks for `key`."""

    async def edit(self, place: Place, ref: str, part: Card) -> None:
        """Replace a message's text and buttons. Safe to repeat."""

    async def find(self, place: Place, part: Card, *, key: str, reply_to: str = "", since: float) -> str | None:
        """Look up an uncertain `send` with these arguments, made no earlier than `since` (Unix time). Return its
        `ref`, or None if it was not posted. Raises `Refused` where the platform cannot say."""

    async def download(self, upload: Upload) -> bytes:
        """Raises `Refused` if the file is gone, is kept outside the platform or is over `MAX_UPLOAD_BYTES`.

        It is safe to repeat, so any other failure is `Unavailable` or `Throttled`.
        """


@runtime_checkable
class ChecksMembers(Protocol):
    """An adapter may offer this, or `ListsChats`, so that people can ask in private about a shared chat's runs."""

    async def is_member(self, person: str, chat: str) -> bool:
        """Whether the person is in this shared chat now. Raises a `PlatformError` if the platform does not say."""


@runtime_checkable
class ListsChats(Protocol):
    """For a platform that can name all of a person's chats at once. It is used in place of `ChecksMembers`."""

    async def chats_of(self, person: str) -> Collection[str]:
        """Return the shared chats that the person is in now. Raises a `PlatformError` if the platform does not say."""


@runtime_checkable
class OpensForms(Protocol):
    """Where an adapter does not offer this, or fails to open a form, the bot asks for one field at a time."""

    async def open_form(self, opener: Incoming, form: Form) -> None:
        """Show the form to the sender of `opener`, which has a `trigger`.

        Raises `Refused` if the trigger has expired or been used, or if the form is more than the platform can show.
        """


@runtime_checkable
class LooksUpPeople(Protocol):
    async def profile(self, person: str) -> Profile | None:
        """Return None if the platform will not say, as for an unknown id. Raises a `PlatformError` in an outage."""


@runtime_checkable
class LooksUpChats(Protocol):
    async def chat_name(self, chat: str) -> str:
        """Return what people call a shared chat, or "" if it has no name. Raises a `PlatformError` if unanswered."""


@runtime_checkable
class FindsMoves(Protocol):
    """For a platform whose report of a `Move` may never arrive."""

    def may_have_become(self, was: str, chat: str) -> bool:
        """Whether the ids alone allow that the one chat is now the other."""

    async def move_of(self, chat: str) -> Move | None:
        """Ask whether the chat has a new id, and post nothing. Raises a `PlatformError` if unanswered."""


@runtime_checkable
class LooksUpReferences(Protocol):
    """For a platform that does not send along what a message points at. It is asked only if a task is to have that."""

    async def references_of(self, message: Message) -> Sequence[Reference]:
        """Return what it replies to or links to beyond its own `references`, oldest first.

        Nothing is returned that its sender could not read themselves. Raises a `PlatformError` if the platform does
        not say.
        """


@runtime_checkable
class ShowsHomes(Protocol):
    """For a platform that gives each person a page of their own beside the chat."""

    def report_visits(self, on_visit: Callable[[Incoming], None]) -> None:
        """While listening, call `on_visit` whenever someone opens their home or presses a button in it.

        Its `place` is their private chat. A press also goes to `accept`, with that place and no `ref`.
        """

    def home_rates(self) -> Sequence[Rate]:
        """Return the rate limits that one `show_home` counts against."""

    async def show_home(self, person: str, panels: Sequence[Panel]) -> None:
        """Replace the person's home. Safe to repeat."""


@runtime_checkable
class ShowsMenus(Protocol):
    """For a platform that lists a bot's commands beside the box in which people type."""

    async def set_menus(
        self, menus: Mapping[str, Mapping[str, str]], usual_language: str, *, for_groups: bool = False
    ) -> None:
        """Each language's menu has a description by each command, in order. Safe to repeat.

        Someone whose own language has no menu is shown that of `usual_language`. Menus `for_groups` take the
        place of the others in every shared chat.
        """


@runtime_checkable
class LinksToChat(Protocol):
    async def start_link(self, code: str) -> str:
        """Return a link that opens a private chat with the bot and sends `/start CODE`. Raises a `PlatformError`."""


class PlatformAdapter(Adapter, Protocol):
    """The adapter of a registered platform. The terminal's and the test chat's do without these two methods."""

    def routes(self) -> "list[web.RouteDef]":
        """The HTTP routes that the platform delivers to. There are none if the adapter polls or opens a socket."""

    def check(self, chats: Iterable[str]) -> AsyncIterator[Finding]:
        """Try the credentials and these chats, for `handrail doctor` and `handrail init`. It must post nothing."""


@dataclass(frozen=True)
class IdFormat:
    """What follows the colon in an id such as `slack:U01AB`."""

    pattern: str
    example: str


@dataclass(frozen=True)
class InitPrompt:
    """A setting that `handrail init` asks for, and writes to the secrets file."""

    key: str
    instructions: str
    wrong_prefixes: Mapping[str, str] = field(default_factory=dict)
    """An answer that starts with one of these is refused with that message."""
    placeholders: Mapping[str, str] = field(default_factory=dict)
    """Other settings that the adapter needs before it can check this answer. Findings that name them are dropped."""


@dataclass(frozen=True, kw_only=True)
class Platform:
    """All that the bot knows of a platform. Every command imports it, so its module must not import the SDK."""

    name: str
    """The name of its section in the settings, and the prefix of its ids."""
    settings: type[Section]
    adapter: Callable[..., PlatformAdapter]
    """Called with each setting as a keyword argument, and with the clock's `now` and `sleep`."""
    person_id: IdFormat
    chat_id: IdFormat
    """It must match people's ids too, since they stand for private chats."""
    topic_id: IdFormat | None = None
    """For a platform whose chats can have lasting topics. One is written after its chat's id and a slash."""
    person_id_prefixes: tuple[str, ...] = ("",)
    """`grant` and `link` accept only ids that start with one of these."""
    normalise_id: Callable[[str], str] = str
    """Corrects the case of a typed id. By default an id keeps its case."""
    mentions_have_ids: bool = True
    """False if an @name can arrive with no id, and `Message.mentions` can hold whoever was replied to."""
    single_listener: Callable[[Any], bool] = lambda section: False
    """Whether, with these settings, only one process at a time may listen."""
    init_prompts: Sequence[InitPrompt] = ()
    init_files: Mapping[str, str] = field(default_factory=dict)
    """Files that `handrail init` writes before it asks, by name."""

    def open(
        self, section: Section, now: Callable[[], float], sleep: Callable[[float], Awaitable[None]]
    ) -> PlatformAdapter:
        values = {key: value.get_secret_value() if isinstance(value, SecretStr) else value for key, value in section}
        return self.adapter(**values, now=now, sleep=sleep)
