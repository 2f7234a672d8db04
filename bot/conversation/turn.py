"""One message with what is known about its surroundings, and the response to it."""

from collections.abc import Mapping
from dataclasses import dataclass

from handrail.adapters.messages import Card, Incoming, Message, Press
from handrail.bot.access import visibility
from handrail.bot.conversation.command import Command
from handrail.bot.locales import DEFAULT
from handrail.bot.wording.catalogue import Words
from handrail.runtime.task import Task
from handrail.storage.records.chats import Conversation, LastInquiry, MessageLink
from handrail.storage.records.forms import FormRecord
from handrail.storage.records.refusals import RefusalRecord
from handrail.storage.records.runs import Origin, RunRecord
from handrail.storage.tables import message_links, runs
from handrail.storage.transaction import Operation, Tx

MOST_LINKED = 20


@dataclass(frozen=True)
class Viewer:
    """The sender and their chat, which together decide what may be shown."""

    incoming: Incoming
    roles: frozenset[str]
    member_of: frozenset[str] = frozenset()
    """In a private chat, the shared chats that the platform has confirmed them to be in. They may see those runs."""
    is_guest: bool = False
    """They have no role and write in private, where the settings let guests in."""
    channel_of: frozenset[str] = frozenset()
    """Those of their roles whose channel this chat is."""

    @property
    def audiences(self) -> frozenset[str]:
        """Their roles and their own id."""
        return self.roles | {self.incoming.sender}

    @property
    def chats(self) -> set[str]:
        """On some platforms a private chat goes by the person's id until they write."""
        incoming = self.incoming
        return {incoming.place.chat, incoming.sender} if incoming.private else {incoming.place.chat}

    @property
    def queue_roles(self) -> frozenset[str]:
        """The roles whose part of the operators' queue may be listed in this chat."""
        return self.roles if self.incoming.private else self.channel_of

    def may_see(self, tx: Tx, run: RunRecord) -> bool:
        if self.is_guest:
            return run.guest_origin is not None and run.requester == self.incoming.sender
        return visibility.may_see(
            tx, run, self.incoming.sender, self.roles, {self.incoming.place.chat, *self.member_of}
        )


@dataclass(frozen=True)
class Thread:
    """The runs that a message is tied to by where it was written."""

    runs: list[RunRecord]
    is_reply: bool
    """It is tied by a reply or a thread, and not merely by sharing a forum topic."""
    question_id: int | None = None


@dataclass(frozen=True)
class Turn:
    incoming: Message | Press
    received_at: float
    command: Command
    words: Words
    tasks: Mapping[str, Task]
    viewer: Viewer
    thread: Thread
    conversation: Conversation
    form: FormRecord | None
    """The sender's open form in this chat that it would be for, if it is for any."""
    acted_on: int | None
    """The run on which this message took effect before a crash kept it from being marked as handled."""

    @property
    def addressed(self) -> bool:
        return isinstance(self.incoming, Press) or self.incoming.addressed

    @property
    def is_from_requester(self) -> bool:
        """It is a reply in the thread of a live run that its sender started."""
        sender = self.incoming.sender
        return self.thread.is_reply and any(run.requester == sender and run.state.live for run in self.thread.runs)

    @property
    def quotes(self) -> bool:
        """Some of its words are someone else's."""
        return isinstance(self.incoming, Message) and self.incoming.own_words != self.incoming.text

    @property
    def is_only_quoted(self) -> bool:
        """It has words, and none of them is the sender's own."""
        return isinstance(self.incoming, Message) and bool(self.incoming.text) and not self.incoming.own_words

    @property
    def whole_text(self) -> str:
        """The text of a plain-language message, with whatever it quotes."""
        return self.incoming.text if isinstance(self.incoming, Message) and self.quotes else self.command.rest

    @property
    def origin(self) -> Origin:
        """The origin of a run that this message starts."""
        incoming, place = self.incoming, self.incoming.place
        # People type the default language's command words whatever they speak, so those do not set the run's language.
        language = "" if self.command.language == DEFAULT else self.command.language or ""
        language = self.words.language if self.viewer.is_guest else language
        return Origin(
            chat=place.chat, thread=place.thread, ref=incoming.ref, private=incoming.private, language=language
        )


@dataclass(frozen=True)
class Response:
    reply: Card | None = None
    run_id: int | None = None
    """The one run that it was about."""
    acted: bool = False
    """A start or control took effect. Its notices say the rest."""
    started: bool = False
    """It started that run."""
    ahead: tuple[Card, ...] = ()
    """Cards to post before the reply."""
    question_id: int | None = None
    """The reply is a copy of the card for that event."""
    form: FormRecord | None = None
    """The next state of a form."""
    closes_form: str = ""
    """The id of a form that has been submitted or dropped."""
    elsewhere: tuple[tuple[str, Card], ...] = ()
    """Cards for other chats, each after its chat's id."""
    answered: LastInquiry | None = None
    settles: str = ""
    """What the card whose button was pressed says in place of its buttons. After a typed message it does nothing."""
    refused: RefusalRecord | None = None
    """The bot has turned the sender down for who they are. Where the runtime does that, it is recorded without this."""
    then: Operation[None] | None = None
    """A write that commits with the reply. Whatever it queues comes after the reply."""


def is_said_to_someone(message: Message) -> bool:
    """Whether a message that names someone is talk with them, as "@Ann is this right?" is and "ask @Ann" may not be."""
    return message.text.startswith("@") or message.text.endswith(("?", "？")) or "@" not in message.text


def thread_of(tx: Tx, incoming: Message | Press, viewer: Viewer) -> Thread:
    if isinstance(incoming, Press):
        return Thread([], is_reply=False)
    replied = links_of(tx, viewer, incoming.reply_to)
    in_topic = [] if replied else links_of(tx, viewer, incoming.place.thread)
    found = [runs.get(tx, link.run_id) for link in replied or in_topic]
    visible = [run for run in found if (replied or run.state.live) and viewer.may_see(tx, run)]
    return Thread(visible, bool(replied), replied[0].question_id if replied else None)


def links_of(tx: Tx, viewer: Viewer, ref: str) -> list[MessageLink]:
    """Return the links from a message in the viewer's chat to the runs that it is about."""
    return (
        [link for chat in viewer.chats for link in message_links.of_message(tx, chat, ref, MOST_LINKED)] if ref else []
    )
