"""What is known of one person in the directory."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class DirectoryEntry:
    person: str
    name: str = ""
    """It has been cleaned, and is empty if there is none that may be shown."""
    name_in_messages: str = ""
    """The name that came with their messages, which on some platforms is only a handle."""
    zone: str = ""
    has_held_a_role: bool = False
    seen_at: float
    """When they last wrote, were mentioned or held a role, to within a few hours."""
    looked_up_at: float | None = None
    """None if a look-up is due."""
