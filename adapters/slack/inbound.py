"""Slack's payloads as neutral messages. Socket Mode and HTTP carry the same ones."""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal

from handrail.adapters.messages import Incoming, Message, Part, Place, Press, Submission, as_quotation
from handrail.adapters.slack import content, modals
from handrail.text import scrub

Payload = dict[str, Any]
Receive = Callable[[Payload], Awaitable[Payload | None]]
"""Returns the body of the acknowledgement, which is usually empty, or None if the payload must not be acknowledged."""

SPLIT_AT = 4000
"""Slack posts a longer text as several messages."""

_TYPED_SUBTYPES = {None, "file_share", "thread_broadcast", "me_message"}
_SYSTEM_SUBTYPES = (
    *("channel_", "group_", "message_", "bot_add", "bot_remove", "bot_enable", "bot_disable", "reminder_"),
    *("pinned_item", "unpinned_item", "ekm_", "tombstone", "joiner_", "huddle_", "sh_room_", "slackbot_"),
    *("app_conversation_", "assistant_app_thread", "tabbed_canvas_", "file_mention"),
)
"""How the subtypes of what Slack itself posts begin. Most name a person as their `user`."""
_SYSTEM_USERS = {"USLACK", "USLACKBOT", "UREVOKEDU"}


@dataclass(frozen=True)
class Identity:
    user_id: str
    bot_id: str
    team_id: str
    enterprise_id: str

    def is_ours(self, team: str | None) -> bool:
        return bool(team) and team in (self.team_id, self.enterprise_id)


def is_direct(channel: str) -> bool:
    return channel.startswith("D")


def is_by_slack(message: Payload) -> bool:
    """Whether Slack itself wrote it, as it does when someone joins or starts a huddle."""
    return message.get("user") in _SYSTEM_USERS or (message.get("subtype") or "").startswith(_SYSTEM_SUBTYPES)


def parse(payload: Payload, me: Identity) -> Message | Press | Submission | None:
    """Return None for anything that is not a person typing, pressing a button or submitting a form.

    The sender is marked as an outsider unless the payload shows that they are not.
    """
    if payload.get("type") == "event_callback":
        return _message(payload, me)
    if payload.get("type") == "block_actions":
        return _press(payload, me)
    if payload.get("type") == "view_submission":
        return _submission(payload, me)
    if "command" in payload:
        return _command(payload, me)
    return None


def visit(payload: Payload, me: Identity) -> Incoming | None:
    """Return None unless a person has opened the Home tab. The Messages tab sends the same event."""
    event = payload.get("event") or {}
    if (event.get("type"), event.get("tab")) != ("app_home_opened", "home"):
        return None
    return Incoming(
        id=f"slack:home:{event['user']}:{event.get('event_ts')}",
        place=Place(f"slack:{event.get('channel') or event['user']}"),
        sender=f"slack:{event['user']}",
        private=True,
        outsider=membership(payload, me) != "ours",
    )


def is_in_home(payload: Payload) -> bool:
    return (payload.get("view") or {}).get("type") == "home"


def membership(payload: Payload, me: Identity) -> Literal["ours", "outside", "unknown"]:
    """On Enterprise Grid, the id of a sister workspace looks just like that of a Slack Connect guest's."""
    teams, workspaces = _teams(payload)
    sisters = {team for team, enterprise in workspaces if me.enterprise_id and enterprise == me.enterprise_id}
    others = {team for team in teams if team and not me.is_ours(team) and team not in sisters}
    is_shared = payload.get("is_ext_shared_channel")
    if not others:
        return "unknown" if is_shared and not any(teams) else "ours"
    # A slash command always names its sender's organisation, if they have one.
    if not me.enterprise_id or "command" in payload or any(team.startswith("E") for team in others):
        return "outside"
    return "ours" if is_shared is False else "unknown"


def _teams(payload: Payload) -> tuple[list[str | None], Iterable[tuple[str | None, str | None]]]:
    """The workspaces and organisations that it gives for the sender, and the organisation of each that it places."""
    if "command" in payload:
        return [payload.get("team_id")], [(payload.get("team_id"), payload.get("enterprise_id"))]
    if "event" not in payload:
        user, team = payload["user"], payload.get("team") or {}
        placed = [(user.get("team_id"), user.get("enterprise_id")), (team.get("id"), team.get("enterprise_id"))]
        return [user.get("team_id"), user.get("enterprise_id"), team.get("id")], placed
    event = payload["event"].get("message") or payload["event"]
    # In a channel shared with another organisation, the envelope's team says nothing of the sender.
    envelope = None if payload.get("is_ext_shared_channel") else payload.get("team_id")
    installations = [(each.get("team_id"), each.get("enterprise_id")) for each in payload.get("authorizations") or ()]
    return [event.get("user_team") or event.get("team") or envelope], installations


def _message(payload: Payload, me: Identity) -> Message | None:
    event = said = payload["event"]
    if event["type"] not in {"message", "app_mention"}:
        return None
    # Slack also reports a change when it adds a link's preview or counts a reply.
    if is_changed := event.get("subtype") == "message_changed":
        said = event["message"]
        before = event.get("previous_message")
        if content.read(before, me.user_id).mentions_me if before else "edited" not in said:
            return None
    is_an_apps = said.get("subtype") == "bot_message" or said.get("workflow_id") or said.get("bot_id") == me.bot_id
    app_user = (said.get("bot_profile") or {}).get("user_id")
    if is_an_apps or is_by_slack(said) or said.get("user") in (None, me.user_id, app_user):
        return None
    channel, ts, thread = _id(event["channel"]), _id(said["ts"]), _id(said.get("thread_ts") or "")
    held, is_edited = content.read(said, me.user_id), is_changed or "edited" in said
    if is_edited and (is_direct(channel) or not held.mentions_me):
        return None
    is_described = held.is_described or said.get("subtype") not in _TYPED_SUBTYPES
    addressed = held.mentions_me or is_direct(channel)
    if said.get("bot_id") and not (addressed or thread):
        return None
    return Message(
        # The event's id would not do, because a mention comes as two events, and again with each edit.
        id=f"slack:{channel}:{ts}",
        place=_place(channel, ts, thread),
        sender=f"slack:{_id(said['user'])}",
        private=is_direct(channel),
        ref=ts,
        outsider=membership(payload, me) != "ours",
        text=as_quotation(held.text) if is_described and not held.is_described else held.text,
        reply_to="" if thread == ts else thread,
        addressed=addressed,
        for_others=held.for_others,
        mentions=held.mentions,
        files=held.files,
        # Slack may show the other organisation less of a linked message than it gives the bot.
        references=() if payload.get("is_ext_shared_channel") else held.linked,
        kind="automated" if said.get("bot_id") else "edited" if is_edited else "described" if is_described else "typed",
        part=None if is_edited else _part(said, held.text),
    )


def _part(message: Payload, typed: str) -> Part:
    """Escapes and the markup of links can make a part's `text` longer than the limit that it was cut to."""
    sent_at, length = float(message["ts"]), min(len(message.get("text") or ""), max(len(typed), SPLIT_AT))
    return Part(order=round(sent_at * 1e6), sent_at=sent_at, length=length, limit=SPLIT_AT)


def _command(payload: Payload, me: Identity) -> Message:
    typed, channel = content.read({"text": payload.get("text")}, me.user_id), _id(payload["channel_id"])
    return Message(
        id=f"slack:command:{_id(payload['trigger_id'])}",
        place=Place(f"slack:{channel}"),
        sender=f"slack:{_id(payload['user_id'])}",
        private=is_direct(channel),
        outsider=membership(payload, me) != "ours",
        trigger=payload["trigger_id"],
        text="help" if typed.is_described else typed.text or "help",
        addressed=True,
        for_others=typed.for_others,
        mentions=typed.mentions,
    )


def _press(payload: Payload, me: Identity) -> Press:
    action, user = payload["actions"][0], _id(payload["user"]["id"])
    if is_in_home(payload):
        where, place, ref = "home", Place(f"slack:{user}"), ""
    else:
        channel, ref = payload["channel"]["id"], _id(payload["message"]["ts"])
        where, place = f"{channel}:{ref}", _place(channel, ref, payload["message"].get("thread_ts"))
    return Press(
        id=scrub(f"slack:press:{where}:{user}:{action['action_id']}:{action['action_ts']}"),
        place=place,
        sender=f"slack:{user}",
        private=is_in_home(payload) or is_direct(place.native_id),
        ref=ref,
        name=scrub(payload["user"].get("username") or ""),
        outsider=membership(payload, me) != "ours",
        trigger=payload.get("trigger_id") or "",
        data=scrub(action["value"]),
    )


def _submission(payload: Payload, me: Identity) -> Submission:
    view = payload["view"]
    opening = modals.opening_of(view)
    return Submission(
        # If an acknowledgement is lost, the modal stays open and the person submits the same view again.
        id=f"slack:view:{_id(view['id'])}",
        place=opening.place,
        sender=f"slack:{_id(payload['user']['id'])}",
        private=opening.private,
        ref=opening.ref,
        name=scrub(payload["user"].get("username") or ""),
        outsider=membership(payload, me) != "ours",
        data=opening.data,
        values=modals.values_of(view),
    )


def _place(channel: str, ts: str, thread_ts: str | None) -> Place:
    return Place(f"slack:{_id(channel)}", _id(thread_ts or ("" if is_direct(channel) else ts)))


def _id(value: object) -> str:
    """What the database refused would never be acknowledged, and Slack would go on sending it."""
    if not (isinstance(value, str) and value.isascii() and value.isprintable() and len(value) < 200):
        raise ValueError(f"not an id: {value!r:.60}")
    return value
