"""What the bot stores about chats. None of it is a fact about a run."""

from enum import IntEnum, StrEnum
from typing import Any, NamedTuple
from uuid import uuid4

from pydantic import BaseModel, Field

from handrail.storage.records.events import EventKind
from handrail.storage.records.runs import Origin


class InboxItem(BaseModel):
    id: int
    chat: str
    payload: dict[str, Any]
    received_at: float
    sender: str
    trace: dict[str, Any] | None
    """What shows whether it is a part of a longer send. It is kept when the payload is dropped."""


class Purpose(StrEnum):
    REPLY = "reply"
    NOTICE = "notice"
    CARD = "card"
    """Posts the run's card. The card is worded when it is sent, so that it is current."""
    QUESTION_ENDED = "question_ended"
    """Replaces every copy of a card in the chat with the payload, as for whoever asked for a takeover."""
    UPDATE = "update"
    """Edits every copy of a review's, a question's or a takeover's card in the chat. It is worded when it is sent."""
    EDIT = "edit"
    """Replaces the one message that `ref` names."""


class Urgency(IntEnum):
    """The lowest takes the next free slot. The numbers are stored."""

    ANSWER = 0
    CONTROL = 1
    """A stop, a takeover, or the confirmation of something else that a person has just done."""
    REQUEST = 2
    """A person must act on it, as on a review, a question or a blocked run."""
    CARD = 3
    """A new run's card, which tells whoever asked that the run has started."""
    ROUTINE = 4
    FILE = 5
    """A file of a message whose text went into a digest."""
    GUEST_ATTENDED = 6
    """A post about a guest's run that staff are at work on, or must review. None from here on goes into a digest."""
    GUEST_NEWS = 7
    """Any other post for staff that a guest has caused, such as a takeover's package."""
    GUEST_FOLLOW_UP = 8
    """A reminder of an unclaimed takeover, or what its guest has added. It waits for other guests' first posts."""
    GUEST = 9
    """Any other post in a guest's chat."""
    COPY_EDIT = 10
    """An edit to any message but a run's own card."""
    CARD_EDIT = 11
    GUEST_EDIT = 12
    """Any edit in a guest's chat."""

    @property
    def is_edit(self) -> bool:
        return self >= Urgency.COPY_EDIT

    @property
    def is_of_guests(self) -> bool:
        return self > Urgency.FILE and self not in (Urgency.COPY_EDIT, Urgency.CARD_EDIT)

    @property
    def rank(self) -> tuple[bool, int]:
        """Where posts and edits share a rate, staff's edits go before the posts of guests whom nobody attends."""
        return self.is_of_guests and self is not Urgency.GUEST_ATTENDED, self


ROUTINE_KINDS = frozenset(
    {
        EventKind.SAID,
        EventKind.RESTARTED,
        EventKind.LATE,
        EventKind.RUN_AGAIN,
        EventKind.HEARD_AGAIN,
        EventKind.REPORTED_END,
        EventKind.COMPLETED,
        EventKind.FAILED,
        EventKind.CLOSED,
    }
)
"""Only these may wait, and go into a digest. A kind that is in neither set is a `REQUEST`."""
CONTROL_KINDS = frozenset(
    {
        EventKind.STOP_ASKED,
        EventKind.STOP_FORCED,
        EventKind.STOPPING,
        EventKind.STOPPED,
        EventKind.OUTRAN_STOP,
        EventKind.TAKEOVER_ASKED,
        EventKind.HELD,
        EventKind.PACKAGE_UNDELIVERED,
        EventKind.CLAIMED,
        EventKind.RELEASED,
        EventKind.HANDED_BACK,
        EventKind.PASSED_ON,
        EventKind.ANSWERED,
        EventKind.ANSWER_INVALID,
        EventKind.APPROVED,
        EventKind.REJECTED,
        EventKind.CHANGES_REQUESTED,
        EventKind.RESOLVED,
        EventKind.RESUMED,
        EventKind.BUDGET_RAISED,
        EventKind.REWOUND,
        EventKind.FORKED,
    }
)


class Undelivered(StrEnum):
    """Why a message has not reached a held run's requester."""

    LATE = "late"
    UNREACHABLE = "unreachable"
    """For these two causes it stays queued."""
    REFUSED = "refused"
    """A part of it will never be posted."""
    NO_ROLE = "no_role"
    """It is dropped, since the member who started the run has become a guest."""


class Fallback(StrEnum):
    """What has been done about a post because its platform refused it, or refused another."""

    OUT_OF_THREAD = "out_of_thread"
    """It has left its thread, and follows only a message that is outside that too."""
    NO_PARENT = "no_parent"
    PLAIN = "plain"
    NO_BUTTONS = "no_buttons"
    COPIED = "copied"
    """Those whom it concerns have been given a copy in private, or need none."""
    KEPT = "kept"
    """It has been dealt with as a post for a chat that cannot be reached."""
    STAND_IN = "stand_in"
    """It only says that another post was refused, so nothing is done if it is refused too."""
    CORRECTION = "correction"
    """It takes the place of an edit that was refused."""


class Section(NamedTuple):
    """One thing that a post about several runs says of one of them."""

    run_id: int
    created_at: float
    payload: str


class Outgoing(BaseModel):
    """One thing to post. It may take several of a platform's messages."""

    key: str = Field(default_factory=lambda: uuid4().hex)
    chat: str
    thread: str = ""
    reply_to: str = ""
    purpose: Purpose
    run_id: int | None = None
    question_id: int | None = None
    """The event that put this question, review or takeover to people."""
    under: int | None = None
    """If set, the message goes in the thread of the card that was posted for the event with this id.

    If it is that card itself, it follows no other message.
    """
    person: str = ""
    """The person to write to in private if the chat cannot be reached."""
    language: str
    payload: str = ""
    created_at: float
    kind: EventKind | None = None
    """The kind of event that it tells of. The relay sets it."""
    covers: list[int] = []
    """The runs that a digest or the report of a bulk stop is about, with those that its text names first."""
    sections: list[Section] = []
    """If it covers several runs, the private copies are made from these, since no reader may see them all."""
    ref: str = ""
    """The message that an `EDIT` replaces."""
    after_event: int | None = None
    """The latest event that its words take account of. By default, that is the latest when it is queued."""
    unless_in: str = ""
    """If set, it is for one person's private chat, and is dropped unless they turn out not to be in this chat."""
    to_guest: bool = False
    delivers: int | None = None
    """The event of the operator's message that this takes to the requester. What becomes of it is recorded."""
    fallbacks: list[Fallback] = []

    @property
    def is_of_several_runs(self) -> bool:
        return bool(self.covers) and not self.run_id

    @property
    def is_a_reply_to_a_guest(self) -> bool:
        """If it fails, its writer is told. The guest could do nothing about it."""
        return self.to_guest and self.delivers is not None

    def usual_urgency(self) -> Urgency:
        if self.to_guest and self.purpose in (Purpose.REPLY, Purpose.NOTICE, Purpose.CARD):
            return Urgency.GUEST
        if self.purpose is Purpose.REPLY:
            # With a kind, it is news that someone asked for earlier, so they are not watching for it this moment.
            return Urgency.CONTROL if self.kind else Urgency.ANSWER
        if self.purpose is not Purpose.NOTICE:
            return Urgency.CARD if self.purpose is Purpose.CARD else Urgency.COPY_EDIT
        if self.kind in CONTROL_KINDS:
            return Urgency.CONTROL
        is_routine = self.kind in ROUTINE_KINDS and self.run_id and not (self.question_id or self.under)
        return Urgency.ROUTINE if is_routine else Urgency.REQUEST


class OutboxItem(Outgoing):
    id: int
    urgency: Urgency
    parts_sent: int
    attempted_at: float | None
    """When sending of the next part began. While it is set, that part may have been posted without confirmation."""
    undelivered: Undelivered | None = None
    """If it `delivers` a message, the cause that was last recorded for its not having arrived."""

    @property
    def is_foldable(self) -> bool:
        """Whether it may go into a digest: it is routine, is no digest itself, and none of it may have been posted."""
        is_begun = self.attempted_at is not None or self.parts_sent or self.covers
        return self.urgency in (Urgency.CARD, Urgency.ROUTINE) and not (is_begun or self.unless_in)


class BulkStop(BaseModel):
    """A stop of many runs at once, which is reported as one."""

    id: int
    actor: str
    origin: Origin | None
    at: float
    after_event: int
    """Every event of the stop has a higher id than this."""
    reports: int
    reported_at: float | None


class RunCard(BaseModel):
    """The one message that is edited as a run moves."""

    run_id: int
    chat: str
    ref: str
    revision: int
    shown_digest: str
    shown_at: float = 0
    refresh_at: float | None = None
    """When the card must be worded again even if its run records nothing, because its estimate may have changed."""


class OpenCard(BaseModel):
    """A posted message with buttons that act on a run or a form, or that let someone in."""

    chat: str
    ref: str
    subject: str
    """The run's name, the account or the form's id, as the buttons give it."""
    run_id: int | None
    thread: str
    after_event: int
    """Only an event after this one can settle it."""
    language: str
    payload: str
    at: float


class MessageLink(BaseModel):
    """Ties a message to the run, and perhaps the question, that it is about."""

    chat: str
    thread: str
    ref: str
    run_id: int
    question_id: int | None = None
    at: float
    after_event: int | None = None
    """If the message told of an event, that event."""

    @property
    def is_former(self) -> bool:
        """The message is from before its chat moved, and can be neither edited nor replied to."""
        return self.ref.startswith(FORMER)


class Topic(BaseModel):
    at: float
    person: str
    command: str
    run_id: int


class LastInquiry(BaseModel):
    """What a question asked, without its words."""

    at: float
    person: str
    kind: str
    cues: list[str]
    tasks: list[str]


class Conversation(BaseModel):
    """What a chat or thread has been about. It helps to read the next message, and never gives a run's state."""

    chat: str
    thread: str
    language: str
    person: str = ""
    """Whose private chat it is, once they have written there with a role."""
    topics: list[Topic] = []
    last_inquiry: LastInquiry | None = None
    gist: str = ""
    """A summary of the chat up to `gist_until`, written by a model."""
    gist_until: float = 0


class DeadChat(BaseModel):
    chat: str
    cause: str
    since: float


class Obstacle(StrEnum):
    """Why a chat did not take a post. Each has a fix of its own."""

    GONE = "gone"
    READ_ONLY = "read_only"
    CLOSED = "closed"
    NO_FILES = "no_files"
    FILE = "file"
    FILE_SIZE = "file_size"
    MESSAGE = "message"
    EDIT = "edit"
    FAILING = "failing"


class FailedPosts(BaseModel):
    """The posts and edits that one obstacle has kept from one chat. `code` and `run_id` are those of the latest."""

    chat: str
    obstacle: Obstacle
    code: str
    run_id: int | None
    count: int = 1
    last_at: float
    told_at: float | None = None
    """When the operators were last told."""


FORMER = "former:"
"""It starts the ref of a message from before a move, since the same id may now be that of another message."""


class MovedChat(BaseModel):
    """A chat that has a new id."""

    was: str
    chat: str
    keeps_messages: bool
    """Whether the ids of its earlier messages and threads still hold."""

    def ref(self, ref: str) -> str:
        return FORMER + ref if ref and not self.keeps_messages else ref

    def thread(self, thread: str) -> str:
        return thread if self.keeps_messages else ""

    def origin(self, origin: Origin | None) -> Origin | None:
        if not origin or origin.chat != self.was:
            return origin
        return origin.model_copy(update={"chat": self.chat} | self.cleared("thread", "ref"))

    def cleared(self, *fields: str) -> dict[str, str]:
        """Returns the new values of fields that name messages or threads."""
        return {} if self.keeps_messages else dict.fromkeys(fields, "")
