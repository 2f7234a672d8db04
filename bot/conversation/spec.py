"""How a chat command is declared, and what its handler is given."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from handrail.bot.access.people import People
from handrail.bot.access.rates import MessageRate
from handrail.bot.conversation.attachments import Attachments
from handrail.bot.conversation.command import Command, CommandLine
from handrail.bot.conversation.dialogs import Dialogs
from handrail.bot.conversation.free_text import FreeText
from handrail.bot.conversation.limits import CODES_A_MINUTE
from handrail.bot.conversation.references import References
from handrail.bot.conversation.text import named_run
from handrail.bot.conversation.turn import Response, Thread, Turn, Viewer
from handrail.bot.delivery.audiences import Audiences
from handrail.runtime.base.clock import Clock
from handrail.runtime.roles import MEMBER
from handrail.runtime.runtime import Runtime
from handrail.runtime.task import Task
from handrail.storage.store import Store
from handrail.storage.transaction import Tx

# These are the common parts of a button's format.
RUN = "R[0-9]{1,18}"
NUMBER = "[0-9]{1,18}"
TAG = "[0-9a-f]{12}"


@dataclass(frozen=True)
class Context:
    """The parts of the service that handlers use."""

    store: Store
    clock: Clock
    runtime: Runtime
    tasks: Mapping[str, Task]
    people: People
    audiences: Audiences
    attachments: Attachments
    references: References
    dialogs: Dialogs
    free_text: FreeText
    language: str
    platforms: Collection[str]
    console_url: Callable[[], str]
    is_worker_prompt: Callable[[], bool]
    code_attempts: MessageRate = field(default_factory=partial(MessageRate, CODES_A_MINUTE))
    access_requested_at: dict[str, float] = field(default_factory=dict)
    access_lock: asyncio.Lock = field(default_factory=asyncio.Lock)


@dataclass(frozen=True)
class Query:
    """A handler that needs only one quick read. The inbox stores such a message and its reply in one commit."""

    read: Callable[[Tx, Turn], Response]

    async def __call__(self, context: Context, turn: Turn) -> Response:
        return await context.store.quick_read(lambda tx: self.read(tx, turn))


def parse_word_alone(line: CommandLine) -> Command | None:
    """More words make it talk, as in "help me move this", unless it began with a slash."""
    return line.command(named_run(line.rest)) if not line.tail or line.explicit else None


def is_sure_or_from_requester(turn: Turn) -> bool:
    """People talk among themselves in a run's thread, so a guess counts only when it is the requester's."""
    return turn.command.sure or turn.is_from_requester


@dataclass(frozen=True)
class CommandSpec:
    """One chat command. A module in `commands/` lists its own in `COMMANDS`, and `commands.toml` has their words."""

    verb: str
    """Its name in the locale files and on buttons, in lower-case letters."""
    handler: Callable[[Context, Turn], Awaitable[Response]]
    parse: Callable[[CommandLine], Command | None] = parse_word_alone
    """Reads a message that begins with its word. It returns None if the word only happens to be there."""
    button: str | None = None
    """A regular expression for what follows the verb in a button's data. With None, no button can send it."""
    role: str | None = MEMBER
    """Who may use it. None lets in people with no role. The runtime itself decides who may control a run."""
    refusal: str = ""
    """The key of the message for a member who lacks `role`."""
    usage: str = ""
    """The key of the message shown when a few words follow its word and do not fit."""
    usage_beats_question: bool = False
    """Show the usage even if the message reads as a question. Most command words are nouns too: "release status"."""
    takes_a_question: bool = False
    """Its text may be a question for someone else, which must not be read as one for the bot."""
    parse_sentence: Callable[[CommandLine], Command | None] | None = None
    """Reads a form that need not begin with its word. It sees every message that has no question mark."""
    applies: Callable[[Context, Tx, Viewer, Thread, Command], bool] | None = None
    """Decides between a command and its `otherwise`."""
    is_for_bot: Callable[[Turn], bool] = is_sure_or_from_requester
    """Whether to respond when it is said in a run's thread without addressing the bot."""
    names_a_person: bool = False
    """A mention in it is an argument, and does not mean that the message is for that person."""
    quotations: Literal["ignored", "kept", "kept_after_text"] = "ignored"
    """Whether quoted lines become part of its text."""
    is_control: bool = False
    """It changes one existing run."""
    only_opens_a_form: Callable[[Turn], bool] = lambda _: False
    """Whether this use of it can change nothing but a form. Its dialog is then opened before the message is stored."""
    is_about_a_form: bool = False
    """It needs no run in its thread to be for the bot."""
    starts_a_run: bool = False
    """The thread that it was sent in is linked to the run."""
    topic: str = "steer"
    """How `recap` reports that it acted, as a key under `[recap]` in the messages."""
