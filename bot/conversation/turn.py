"""One message with what is known about its surroundings, and what comes of it."""

from dataclasses import dataclass

from handrail.adapters.messages import Card, Incoming, Message, Press
from handrail.bot.conversation.parser import Command
from handrail.bot.wording.catalogue import Words
from handrail.runtime.roles import OPERATOR
from handrail.storage.records.chats import Conversation, Draft, MessageLink
from handrail.storage.records.runs import Origin, RunRecord
from handrail.storage.tables import message_links, runs
from handrail.storage.transaction import Tx

MOST_LINKED = 20


@dataclass(frozen=True)
class Viewer:
    """Whose eyes, and in which chat."""

    incoming: Incoming
    roles: frozenset[str]

    @property
    def audiences(self) -> frozenset[str]:
        """Their roles, and themselves."""
        return self.roles | {self.incoming.sender}

    @property
    def chats(self) -> set[str]:
        """On Slack a private chat goes by the person's id until they write."""
        incoming = self.incoming
        return {incoming.place.chat, incoming.sender} if incoming.private else {incoming.place.chat}

    def may_see(self, tx: Tx, run: RunRecord) -> bool:
        return (
            (run.origin is not None and run.origin.chat == self.incoming.place.chat)
            or run.requester == self.incoming.sender
            or OPERATOR in self.roles
            or not self.audiences.isdisjoint(runs.audiences(tx, run.id))
        )


@dataclass(frozen=True)
class Thread:
    """The runs that a message is tied to by where it was written."""

    runs: list[RunRecord]
    is_reply: bool
    """Tied by a reply or a Slack thread, not merely by sharing a forum topic."""
    question_id: int | None = None


@dataclass(frozen=True)
class Turn:
    incoming: Message | Press
    received_at: float
    command: Command
    words: Words
    viewer: Viewer
    thread: Thread
    conversation: Conversation
    draft: Draft | None
    acted_on: int | None
    """The run on which this message took effect before a crash kept it from being marked as handled."""

    @property
    def addressed(self) -> bool:
        return isinstance(self.incoming, Press) or self.incoming.addressed

    @property
    def is_only_quoted(self) -> bool:
        """It has words, and none of them is the sender's own."""
        return isinstance(self.incoming, Message) and bool(self.incoming.text) and not self.incoming.own_words

    @property
    def whole_text(self) -> str:
        """Plain language, with whatever it quotes."""
        said = self.incoming
        return said.text if isinstance(said, Message) and said.own_words != said.text else self.command.rest

    @property
    def origin(self) -> Origin:
        """For a run that this message starts."""
        incoming, place = self.incoming, self.incoming.place
        # The command words are English whatever people speak, so only Chinese overrides the configured language.
        language = "zh" if self.command.language == "zh" else ""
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
    """It started that run without the word `run`."""
    ahead: tuple[Card, ...] = ()
    """Posted before the reply."""
    question_id: int | None = None
    """The reply is a copy of the card for that event."""
    draft: Draft | None = None
    drops_draft: bool = False
    elsewhere: tuple[tuple[str, Card], ...] = ()
    """For other chats."""


def thread_of(tx: Tx, incoming: Message | Press, viewer: Viewer) -> Thread:
    if isinstance(incoming, Press):
        return Thread([], is_reply=False)
    replied = links_of(tx, viewer, incoming.reply_to)
    in_topic = [] if replied else links_of(tx, viewer, incoming.place.thread)
    found = [runs.get(tx, link.run_id) for link in replied or in_topic]
    visible = [run for run in found if (replied or run.state.live) and viewer.may_see(tx, run)]
    return Thread(visible, bool(replied), replied[0].question_id if replied else None)


def links_of(tx: Tx, viewer: Viewer, ref: str) -> list[MessageLink]:
    """What a message in the viewer's chat is about."""
    return (
        [link for chat in viewer.chats for link in message_links.of_message(tx, chat, ref, MOST_LINKED)] if ref else []
    )
