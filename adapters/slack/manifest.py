"""The manifest from which a user creates the Slack app."""

from typing import Any

OPTIONAL_SCOPES = {
    ("channels:read", "groups:read", "mpim:read"): (
        "people could ask in private about a channel's runs, and a link to a message in another channel could be read"
    ),
    ("users:read",): (
        "people would be called by their display names, their own time zones would be known, and on Enterprise Grid "
        "colleagues from other workspaces would be told from guests"
    ),
    ("channels:join",): "the bot could join a public channel by itself, to send a file there",
}
"""What each group adds. Everything else works without them."""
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
    *(scope for group in OPTIONAL_SCOPES for scope in group),
)


def manifest() -> dict[str, Any]:
    """The app that it describes uses Socket Mode."""
    command = {"command": "/handrail", "description": "Start a task or ask where it is", "usage_hint": "status"}
    events = ["app_home_opened", "app_mention", "message.channels", "message.groups", "message.im", "message.mpim"]
    events += ["app_uninstalled", "channel_id_changed", "tokens_revoked"]
    return {
        "display_information": {"name": "Handrail"},
        "features": {
            "bot_user": {"display_name": "handrail"},
            "app_home": {
                "home_tab_enabled": True,
                "messages_tab_enabled": True,
                "messages_tab_read_only_enabled": False,
            },
            "slash_commands": [command | {"should_escape": True}],
        },
        "oauth_config": {"scopes": {"bot": list(SCOPES)}},
        "settings": {
            "socket_mode_enabled": True,
            "interactivity": {"is_enabled": True},
            "event_subscriptions": {"bot_events": events},
        },
    }
