from pydantic import BaseModel

from handrail.runtime.values.files import File
from handrail.storage.records.runs import Progress


class ToolOutput(BaseModel, extra="forbid"):
    """What an agent's tool gave, as the replay log holds it."""

    payload: str
    """pydantic-ai's own record of it. As JSON text, so that nothing in it can pass for one of our files."""
    brief: str
    whole: File | None = None
    """If it was cut for the model."""
    progress: Progress | None = None
    """If it reported any. That is of the agent's whole work, and so outlasts the call."""
