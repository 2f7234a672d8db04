"""The record of someone being refused for who they are. It holds no secret, and none of the words that they sent."""

from dataclasses import dataclass
from enum import StrEnum


class Grounds(StrEnum):
    NO_ROLE = "no_role"
    OWN_REQUEST = "own_request"
    NOT_A_PERSON = "not_a_person"
    NOT_THE_OWNER = "not_the_owner"
    NOT_ITS_REPORTER = "not_its_reporter"
    NOT_THEIR_FORM = "not_their_form"
    HIDDEN_RUN = "hidden_run"
    FOR_A_STRANGER = "for_a_stranger"
    STRANGER = "stranger"
    OUTSIDER = "outsider"
    ANONYMOUS = "anonymous"
    GUEST = "guest"
    BLOCKED = "blocked"
    WRONG_CODE = "wrong_code"
    TOO_MANY_CODES = "too_many_codes"
    NO_TOKEN = "no_token"
    WRONG_TOKEN = "wrong_token"
    WRONG_SIGNATURE = "wrong_signature"
    OVERFLOW = "overflow"
    """The row only counts attempts that came too thickly to be told apart."""
    DROPPED = "dropped"
    """The row only counts attempts whose rows were removed to make room."""


class Way(StrEnum):
    MESSAGE = "message"
    BUTTON = "button"
    FORM = "form"
    ASSISTANT = "assistant"
    API = "api"
    CONSOLE = "console"
    WEBHOOK = "webhook"
    COMMAND_LINE = "command_line"
    PROGRAM = "program"
    SEVERAL = "several"


@dataclass(frozen=True)
class RefusalRecord:
    """Whatever refuses gives the first few fields, and whatever took the request adds the rest."""

    grounds: Grounds
    tried: str = ""
    """The verb of a command, or the name of an operation of the API."""
    role: str = ""
    """The role that they lacked."""
    task: str = ""
    run_id: int = 0
    acting_for: str = ""
    person: str = ""
    name: str = ""
    is_member: bool = False
    way: Way = Way.PROGRAM
    place: str = ""
    """A chat, a client's address, or the assistant's run."""
    first_at: float = 0
    last_at: float = 0
    attempts: int = 1
    number: int = 0
    """Members' rows are numbered from 1, and so are everyone else's. The row that counts the dropped ones is 0."""
