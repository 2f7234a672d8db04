"""The event with which Slack says that a private channel has a new id, as when it is shared by Slack Connect."""

from typing import Any

from handrail.adapters.messages import Move


def move_in(payload: dict[str, Any]) -> Move | None:
    """It is still the same channel, so its messages and threads stay."""
    match payload.get("event"):
        case {"type": "channel_id_changed", "old_channel_id": str(was), "new_channel_id": str(chat)} if was and chat:
            return Move(f"slack:{was}", f"slack:{chat}", keeps_messages=True)
    return None
