"""A command as it was typed, and as it was understood."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from handrail.bot.intents.inquiry import Inquiry


@dataclass(frozen=True)
class Command:
    verb: str
    run: int | None = None
    rest: str = ""
    """What follows the command word, as typed. For plain language, it is the whole message."""
    sure: bool = True
    """False for a guess or a question, which must be confirmed before anything changes."""
    language: str | None = None
    """None when the message does not show one."""
    plain: bool = False
    """It was read from plain language, or from one word that could also be the answer to a question."""
    specific: bool = False
    """The message is about something in particular, as "is the repo clean?" is and "is it done?" is not."""
    asks_for_a_person: bool = False
    """One clause of it surely does, though the rest leaves it unsure whether a run is to be handed over."""
    otherwise: "Command | None" = None
    """How the message reads where the command does not apply, such as "approve" where no review is open."""
    malformed: str | None = None
    """The verb of the command whose word begins the message, when what follows does not fit that command."""
    inquiry: Inquiry | None = field(default=None, compare=False, repr=False)
    """What its everyday words ask about runs."""


@dataclass
class CommandLine:
    """What a command's parser is given. The last five fields are set once a command word has been found."""

    text: str
    whole: str
    """The message folded, without its slash and the punctuation at its ends."""
    language: str | None
    explicit: bool
    """It began with a slash, so it is certainly meant as a command."""
    addressed: bool
    mentions: bool
    roles: Collection[str]
    """The names of all roles, not only the sender's."""
    tasks: Collection[str]
    scheduled: Collection[str]
    read_plain: Callable[[str], Command]
    is_a_members_name: Callable[[str], bool]
    verb: str = ""
    word: str = ""
    """The command word, folded."""
    separator: str = ""
    rest: str = ""
    """What follows the word and the separator, as typed."""
    tail: str = ""
    """`rest` folded, without the punctuation at its ends."""

    def command(self, run: int | None = None, rest: str | None = None) -> Command:
        """Accept the line as its word's command, by default with all that follows the word."""
        return Command(self.verb, run, self.rest if rest is None else rest, language=self.language)
