"""The manifest from which a user creates the Slack app."""

from typing import Any

MEMBERSHIP_SCOPES = ("channels:read", "groups:read", "mpim:read")
"""Without these everything works, except asking in private about a channel's runs."""
SCOPES = (
    "app_mentions:read",
    "channels:history",
    "chat:write",
    "chat:write.public",
    "commands",
    "files:read",
    "files:write",
    "groups:history",
    "im:history",
    "im:write",
    "mpim:history",
    *MEMBERSHIP_SCOPES,
)


def manifest() -> dict[str, Any]:
    """The app that it describes uses Socket Mode."""
    command = {"command": "/handrail", "description": "Start a task or ask where it is", "usage_hint": "status"}
    events = ["app_mention", "message.channels", "message.groups", "message.im", "message.mpim"]
    return {
        "display_information": {"name": "Handrail"},
        "features": {
            "bot_user": {"display_name": "handrail"},
            "app_home": {"messages_tab_enabled": True, "messages_tab_read_only_enabled": False},
            "slash_commands": [command | {"should_escape": True}],
        },
        "oauth_config": {"scopes": {"bot": list(SCOPES)}},
        "settings": {
            "socket_mode_enabled": True,
            "interactivity": {"is_enabled": True},
            "event_subscriptions": {"bot_events": events},
        },
    }
