"""Reads what a message asks about runs. The classifier says only that it is a question, and this says which one."""

import re
import unicodedata
from dataclasses import dataclass
from enum import StrEnum, auto

from handrail.bot.intents.files import inquiry_patterns
from handrail.bot.intents.normaliser import Normaliser
from handrail.bot.intents.numerals import in_digits
from handrail.bot.intents.terms import Term, terms_in, without_slips

MOST_CHARACTERS = 300
"""A longer message is not read as an inquiry. This bounds the time, and such a message is rarely one."""

_ADDRESS = re.compile(r"[a-z0-9-]*[a-z](?:[.@/_][a-z0-9-]+)+", re.IGNORECASE)
_CLAUSE = re.compile(r"(?:[^,.;!?。\s]|[,.](?=[0-9A-Za-z])|(?<![^\x00-\x7f]) (?!- )| (?=[\x00-\x7f])(?!- ))+[,.;!?。]*")


class Kind(StrEnum):
    """What a message may be asking for. Where it fits several, the earlier one is tried first."""

    GREETING = auto()
    HELP = auto()
    UNFOLLOW = auto()
    FOLLOW = auto()
    REMIND = auto()
    RETRY_SAFETY = auto()
    SCHEDULE = auto()
    NEEDS_ME = auto()
    ADVICE = auto()
    CATCH_UP = auto()
    USUAL = auto()
    ETA = auto()
    DURATION = auto()
    COUNT = auto()
    STOPPER = auto()
    WHY = auto()
    AWAITED = auto()
    APPROVER = auto()
    STARTER = auto()
    WHEN = auto()
    RESOLVE = auto()
    AGAIN = auto()
    APPROVE = auto()
    STOP = auto()
    LIST = auto()
    RESULT = auto()
    START = auto()
    STATUS = auto()
    HAPPENED = auto()
    ROLLBACK = auto()
    """A question about a run's undo. It has no pattern, since the words mean that only where a run can be undone."""
    BRIEF = auto()
    """Any other question about a run. It has no pattern, and gets the facts that are most often wanted."""

    @property
    def is_request(self) -> bool:
        """Whether it asks for something to be done, and not for information."""
        return self in (
            Kind.UNFOLLOW,
            Kind.FOLLOW,
            Kind.REMIND,
            Kind.RESOLVE,
            Kind.AGAIN,
            Kind.APPROVE,
            Kind.STOP,
            Kind.START,
        )


class Cue(StrEnum):
    """Something else that a message shows. It narrows down the runs, or says what a yes would mean."""

    QUESTION = auto()
    POLITE = auto()
    YES_OR_NO = auto()
    PRONOUN = auto()
    MINE = auto()
    FAILED = auto()
    STUCK = auto()
    STOPPED = auto()
    RUNNING = auto()
    WAITING = auto()
    APPROVAL = auto()
    ANSWER = auto()
    OPEN = auto()
    COMPLETED = auto()
    IN_DOUBT = auto()
    BEGAN = auto()
    LANDED = auto()
    REPEATED = auto()
    DENIAL = auto()
    PREVIOUS = auto()
    MYSELF = auto()
    FINISHED = auto()
    SO_FAR = auto()
    HOLDING = auto()
    RUNS = auto()
    SCHEDULED = auto()
    SAME = auto()
    SHOW = auto()
    NUDGE = auto()
    WHAT = auto()
    IT = auto()
    SAFE = auto()
    ANY = auto()
    REJECTED = auto()
    WORKED = auto()
    MEANWHILE = auto()
    STARTED = auto()
    FRAGMENT = auto()
    HISTORY = auto()
    ASKS = auto()
    ENDS_ASKING = auto()
    EXCLUDES = auto()
    AMENDS = auto()
    OUTSIDER = auto()
    LATER = auto()
    FORBIDS = auto()
    ALL = auto()


@dataclass(frozen=True)
class Inquiry:
    text: str
    """The message in its NFKC form, in which the terms have their places."""
    normalised: str
    kinds: tuple[Kind, ...]
    cues: frozenset[Cue]
    terms: tuple[Term, ...]
    asking: tuple[tuple[int, int], ...]
    """The places of the clauses that ask. The others are context, such as "I have a meeting soon"."""

    @property
    def is_question(self) -> bool:
        """Whether it asks for information. "Can you stop it?" does not."""
        return Cue.QUESTION in self.cues and Cue.POLITE not in self.cues

    @property
    def is_a_statement(self) -> bool:
        return bool(self.text) and not self.is_question and all(kind.is_request for kind in self.kinds)

    @property
    def is_for_the_bot(self) -> bool:
        """Whether it can hardly be an answer to a run's question, or words for a run that listens."""
        is_ours = not {Kind.FOLLOW, Kind.UNFOLLOW, Kind.NEEDS_ME, Kind.CATCH_UP}.isdisjoint(self.kinds)
        return is_ours and not any(term.is_particular for term in self.terms)

    @property
    def asked(self) -> str:
        return " ".join(self.text[start:end] for start, end in self.asking)

    def asks_with(self, term: Term) -> bool:
        return any(start <= term.start < end for start, end in self.asking)


class InquiryReader:
    def __init__(self) -> None:
        self._normaliser = Normaliser()
        self._kinds = {Kind(name): each for name, each in inquiry_patterns("kinds").items()}
        self._cues = {Cue(name): each for name, each in inquiry_patterns("cues").items()}

    def read(self, message: str) -> Inquiry:
        text = unicodedata.normalize("NFKC", message[: MOST_CHARACTERS + 1]).strip()
        if len(text) > MOST_CHARACTERS:
            return Inquiry("", "", (), frozenset(), (), ())
        text = in_digits(text)
        normalised = self._normalise(text)
        kinds = tuple(kind for kind in Kind if kind in self._kinds and self._kinds[kind].search(normalised))
        cues = frozenset(cue for cue, each in self._cues.items() if each.search(normalised))
        clauses = {match.span(): self._normalise(match[0]) for match in _CLAUSE.finditer(text)}
        signs = [self._cues[Cue.QUESTION], *(self._kinds[kind] for kind in kinds[:1])]
        asking = [span for span, clause in clauses.items() if any(sign.search(clause) for sign in signs)]
        return Inquiry(text, normalised, kinds, cues, tuple(terms_in(text)), tuple(asking or clauses))

    def _normalise(self, text: str) -> str:
        """The words inside an address or a file's name, as in status.example.com, ask nothing."""
        return without_slips(self._normaliser.normalise(_ADDRESS.sub("x", text)))
