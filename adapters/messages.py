"""What crosses between a platform and the bot, in no platform's terms."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

TERMINAL = "terminal"
"""The platform name of people who chat from a terminal on this machine."""
MAX_BUTTON_DATA_BYTES = 64
MAX_UPLOAD_BYTES = 20_000_000
"""Telegram hands a bot nothing larger."""

_SENT_TOGETHER, _SENT_SLOWLY = 2.0, 10.0
"""The seconds between two parts of a send, as a rule and over a poor connection."""
_TRIMMED = 16
"""How much white space a client may have dropped at a cut."""
_LONGEST_COMMAND = 100
_QUOTED_LINE = re.compile(r"\s*>(\s|$)")


@dataclass(frozen=True)
class Place:
    """Somewhere to post."""

    chat: str
    """It includes the platform, as in `slack:C01`. A person's id stands for a private chat with them."""
    thread: str = ""
    """A Slack thread or a Telegram forum topic."""

    @property
    def platform(self) -> str:
        return self.chat.partition(":")[0]

    @property
    def native_id(self) -> str:
        return self.chat.partition(":")[2]


@dataclass(frozen=True, kw_only=True)
class Incoming:
    """Something that a person did in a chat."""

    id: str
    """Unique across platforms, and the same each time the platform delivers it."""
    place: Place
    """Where a reply belongs."""
    sender: str
    """It includes the platform, as in `slack:U01`. It is empty for an anonymous sender, such as a group's admin."""
    private: bool
    ref: str = ""
    """The message's id within its chat; for a press, that of the card. A Slack slash command has none."""
    name: str = ""
    """What the sender calls themselves, if the platform says. Anyone can take any name."""
    outsider: bool = False
    """True if the sender belongs to another organisation, as in a Slack channel shared between workspaces."""
    trigger: str = ""
    """With this, `OpensForms.open_form` can show the sender a form, for a few seconds. A typed message has none."""


@dataclass(frozen=True)
class Upload:
    """A file that a person attached. Its content is still with the platform."""

    name: str
    """The name comes from the sender's device, so it may contain anything."""
    size: int
    """In bytes, or 0 if the platform does not say."""
    handle: str
    """`Adapter.download` finds the file by this. It is stored, so it must hold no secret."""


@dataclass(frozen=True)
class Reference:
    """A message that another one points at without holding it, by replying to it or by linking to it."""

    text: str
    """It has no marks of quotation yet. It may be empty if there are files."""
    author: str = ""
    """A display name, if the platform gives one."""
    files: tuple[Upload, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Part:
    """The platform's facts that show whether a message is one of several that a single send was split into."""

    order: int
    """It rises with each message of the chat, in whatever order they are delivered."""
    sent_at: float
    """In Unix time, by the platform's clock."""
    length: int = 0
    """Of the text as it was sent, before anything was taken out, in the units of `limit`."""
    limit: int = 0
    """A text longer than this is sent as several messages. It is 0 for what is never cut."""
    album: str = ""
    """The same for files that were sent together."""
    forwarded: bool = False
    is_file: bool = False
    """Its text is a caption."""
    is_followed: bool = False
    """The next part is at hand already, or its words announce one."""
    may_be_a_comment: bool = False
    """It is a text that points at nothing, on a platform that sends a comment ahead of what is forwarded with it."""

    @property
    def may_be_cut(self) -> bool:
        """Clients look for a good place to cut in the second half of what fits."""
        return not self.forwarded and 0 < self.limit // 2 - _TRIMMED <= self.length <= self.limit

    @property
    def is_full(self) -> bool:
        """One unit may be left, since a character can take two."""
        return 0 < self.limit - 1 <= self.length <= self.limit

    @property
    def may_have_more(self) -> bool:
        return self.may_be_cut or self.forwarded or self.is_followed or bool(self.album)

    def follows(self, earlier: "Part") -> bool:
        """Whether it is of one send with `earlier`, which is the same person's message before it."""
        if (self.album and self.album == earlier.album) or self.is_rest_of(earlier):
            return True
        if not self._is_within(_SENT_TOGETHER, earlier):
            return False
        if self.forwarded:
            return earlier.forwarded or not earlier.is_file
        # Words that are too long for a caption are sent ahead of their file.
        is_its_caption = not (self.length or earlier.is_file or earlier.forwarded) and earlier.length > self.limit
        return self.is_file and is_its_caption

    def is_rest_of(self, earlier: "Part") -> bool:
        """Wherever a client cuts a text, two parts in a row would not have fitted in one message."""
        if self.forwarded or earlier.forwarded or self.is_file or not 0 < earlier.length <= earlier.limit:
            return False
        # One client cuts at the last full stop or line break that fits, however early that is.
        is_cut = earlier.length >= earlier.limit // 8 or self.is_full
        is_plainly_cut = earlier.is_full and self.length > _LONGEST_COMMAND
        is_in_time = self._is_within(_SENT_SLOWLY if is_plainly_cut else _SENT_TOGETHER, earlier)
        return is_cut and is_in_time and earlier.length + self.length > earlier.limit - _TRIMMED

    def _is_within(self, seconds: float, earlier: "Part") -> bool:
        return self.order > earlier.order and abs(self.sent_at - earlier.sent_at) <= seconds


@dataclass(frozen=True, kw_only=True)
class Message(Incoming):
    text: str
    """As the person typed it: the platform's escapes undone, and the bot's name taken out.

    Each line that was forwarded or quoted starts with `> `, however the platform marks it.
    """
    reply_to: str = ""
    """The `ref` of the message that it replies to. In a Slack thread, that is the thread's first message."""
    addressed: bool = False
    """True if it is private, mentions the bot, is its slash command, or is a Telegram reply to it."""
    for_others: bool = False
    """True if it mentions someone other than the bot, or is a Telegram reply to someone else."""
    mentions: tuple[str, ...] = ()
    """The ids of those others, where the platform gives them."""
    files: tuple[Upload, ...] = ()
    """If there are files, `text` is their caption and may be empty."""
    link_word: str = ""
    """Set if opening a link may have sent the message. Anyone can write such a link, and it does not show this word."""
    references: tuple[Reference, ...] = ()
    """What it points at, as far as the platform sends that along. The bot's own messages are left out."""
    kind: Literal["typed", "described", "edited", "automated", "late"] = "typed"
    """Only a typed message can act.

    A described one is a sticker, a place or the like, which the adapter has put into words in case an operator is to
    read it. An edited one came to address the bot after it was sent. An automated one was posted by an app in the
    sender's name. A late one is a piece of a text whose other part has been handled; only the bot sets that kind.
    """
    part: Part | None = None
    """Set on every message of a platform that may split a send, the short ones too, so that the bot can join them."""

    @property
    def own_words(self) -> str:
        """The text without quoted lines. A quotation must never count as a command, an answer or a decision."""
        return without_quotations(self.text)


def as_quotation(text: str) -> str:
    """Whatever a reader may take for the end of a line is one, so that no part of it appears unmarked."""
    return "\n".join(f"> {line}" for line in f"{text}\n".splitlines())


def as_own_words(code: str) -> str:
    """Keeps a line of code that starts with `>` from being a quotation, with a character that the parser drops."""
    return "\n".join(f"\u2060{line}" if _QUOTED_LINE.match(line) else line for line in code.split("\n"))


def quotations_in(text: str) -> str:
    return "\n".join(filter(_QUOTED_LINE.match, text.split("\n")))


def without_quotations(text: str) -> str:
    own = [line for line in text.split("\n") if not _QUOTED_LINE.match(line)]
    return text if len(own) > text.count("\n") else "\n".join(own).strip()


@dataclass(frozen=True, kw_only=True)
class Press(Incoming):
    data: str
    """A `Button.data`, or whatever a modified client chose to send."""


@dataclass(frozen=True, kw_only=True)
class Submission(Press):
    """A `Form` that was filled in. Its `data` is the form's, and its `place` and `ref` are those of what opened it."""

    values: Mapping[str, str]
    """By each field's name, as they would be typed. A choice is its `Choice.value`, and an empty field is ""."""


@dataclass(frozen=True)
class Move:
    """A chat has a new id. A platform may report this twice, or after the first messages under that id."""

    was: str
    chat: str
    keeps_messages: bool
    """Whether the ids of its earlier messages and threads hold under the new id too."""


@dataclass(frozen=True)
class Profile:
    """What a platform says of a person."""

    name: str
    zone: str = ""
    """Their time zone, such as `Asia/Shanghai`, if the platform gives it."""


@dataclass(frozen=True)
class LocalTime:
    at: float
    """In Unix time."""
    label: str
    """How the paragraph's text gives the time. A platform that knows the reader's zone shows `at` in its place."""
    start: int | None = None
    """Where the label begins in the text, as for a `Mention`."""


@dataclass(frozen=True)
class Mention:
    person: str
    label: str
    """How the paragraph's text names the person. A platform that has no mentions just shows it."""
    start: int | None = None
    """Where the label begins in the text. Without this it is searched for, and a name can match earlier words."""


@dataclass(frozen=True)
class Text:
    """A paragraph, shown exactly as written: it never becomes markup, and notifies nobody but its `mentions`."""

    text: str
    monospace: bool = False
    is_link: bool = False
    """The text is an address of our own, to be opened by a tap."""
    mentions: tuple[Mention, ...] = ()
    """The people to notify, in the order in which the text names them."""
    times: tuple[LocalTime, ...] = ()
    is_markdown: bool = False
    """A model wrote it. Its Markdown is shown as formatting, but it mentions nobody and disguises no link."""


@dataclass(frozen=True)
class Button:
    label: str
    data: str
    style: Literal["plain", "positive", "danger"] = "plain"

    def __post_init__(self) -> None:
        if not 0 < len(self.data.encode()) <= MAX_BUTTON_DATA_BYTES:
            raise ValueError(f"Button data must be 1 to {MAX_BUTTON_DATA_BYTES} bytes: {self.data!r}")


@dataclass(frozen=True)
class Attachment:
    name: str
    content: bytes
    sha256: str = ""
    """Stands in for the content of a stored file, until the moment that it is posted."""


@dataclass(frozen=True)
class Card:
    """Anything that the bot posts. The title is shown in bold, and is otherwise as literal as the body."""

    title: str = ""
    body: tuple[Text, ...] = ()
    buttons: tuple[Button, ...] = ()
    files: tuple[Attachment, ...] = ()
    silent: bool = False
    """It makes no sound, where a platform would make one for every message."""
    broadcast: bool = False
    """If it is posted in a thread that only its followers see, the channel is shown it too."""
    plain: bool = False
    """The platform has refused it as it was, so it goes as bare text, with only its buttons if it has any."""


@dataclass(frozen=True)
class Choice:
    label: str
    value: str
    """A short token that stands for the choice, since a platform may limit the length of what it sends back."""


@dataclass(frozen=True, kw_only=True)
class Field:
    name: str
    label: str
    kind: Literal["line", "paragraph", "choice", "date"] = "line"
    """A date is written YYYY-MM-DD."""
    choices: tuple[Choice, ...] = ()
    value: str = ""
    """What the field holds at first."""
    required: bool = True
    hint: str = ""


@dataclass(frozen=True, kw_only=True)
class Form:
    """Fields that are filled in all at once. Every text in it is literal."""

    title: str
    body: tuple[Text, ...] = ()
    fields: tuple[Field, ...]
    submit_label: str
    cancel_label: str
    data: str
    """It comes back in the `Submission`. It is as short as a `Button.data`."""


@dataclass(frozen=True)
class Row:
    """A paragraph of a home, with the button that stands beside it."""

    text: Text
    button: Button | None = None


@dataclass(frozen=True)
class Panel:
    """One part of a person's home. A home has at most 100 rows and panels in all."""

    title: str
    rows: tuple[Row, ...]
