"""What the bot stores about a run that it has offered to start."""

from pydantic import BaseModel


class Proposal(BaseModel):
    """A task with the inputs that were read from someone's words. It is a run only once they press Start."""

    id: str
    chat: str
    person: str
    task: str
    inputs: dict[str, str]
    """As typed. They are validated when the proposal is shown, and again when it is started."""
    repeats: int | None = None
    """The earlier run whose inputs stand in for those that are not given."""
    replaces: str = ""
    """The id of the proposal that this one is a change of."""
    awaits_values: bool = False
    at: float
