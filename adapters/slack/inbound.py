"""Slack's payloads as neutral messages. Socket Mode and HTTP carry the same ones."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from handrail.adapters.messages import Incoming, Message, Place, Press, Submission, Upload, as_quotation
from handrail.adapters.slack import modals
from handrail.text import scrub

Payload = dict[str, Any]
Receive = Callable[[Payload], Awaitable[Payload | None]]
"""Returns the body of the acknowledgement, which is usually empty, or None if the payload must not be acknowledged."""

_TYPED_SUBTYPES = {None, "file_share", "thread_broadcast", "me_message"}
_SLACKBOT = "USLACKBOT"
_MARKUP = re.compile(r"<([^<>|]*)(?:\|([^<>]*))?>")
_QUOTATION = re.compile(r"^ *(?:(?:&gt;){3} ?((?s:.*))|&gt;(?![0-9=]) ?(.*))", re.MULTILINE)
"""`>` quotes a line, and `>>>` all that follows. `>100` and `>=2` are comparisons."""
_MENTION = re.compile(r"<(?:@|!(?:here|channel|everyone|subteam))")


@dataclass(frozen=True)
class Identity:
    user_id: str
    bot_id: str
    team_id: str
    enterprise_id: str


def is_direct(channel: str) -> bool:
    return channel.startswith("D")


def parse(payload: Payload, me: Identity) -> Message | Press | Submission | None:
    """Return None for anything that is not a person typing, pressing a button or submitting a form."""
    if payload.get("type") == "event_callback":
        return _message(payload["event"], payload.get("team_id"), me)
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
        outsider=_is_outside(me, payload.get("team_id")),
    )


def is_in_home(payload: Payload) -> bool:
    return (payload.get("view") or {}).get("type") == "home"


def upload(file: Payload) -> Upload:
    """A stub has only an id, which then serves as its name."""
    name = file.get("name") or file.get("title") or file["id"]
    return Upload(scrub(name), file.get("size") or 0, file["id"])


def stubs(payload: Payload) -> set[str]:
    """The ids of a message's files that Slack describes only when asked, as in a shared channel."""
    files = payload["event"].get("files") or ()
    return {file["id"] for file in files if file.get("file_access") == "check_file_info" and file.get("id")}


def _message(event: Payload, team: str | None, me: Identity) -> Message | None:
    if event["type"] not in {"message", "app_mention"} or event.get("subtype") not in _TYPED_SUBTYPES:
        return None
    if event.get("bot_id") or event.get("user") in {None, me.user_id, _SLACKBOT}:
        return None
    files = tuple(upload(file) for file in event.get("files") or () if file.get("id"))
    shared = [each["text"] for each in event.get("attachments") or () if each.get("is_share") and each.get("text")]
    if "edited" in event or not (event.get("text") or files or shared):
        return None
    channel, ts = event["channel"], event["ts"]
    text, mentions_me = _without_my_name(event.get("text") or "", me)
    own = _QUOTATION.sub("", text)
    return Message(
        # The event's id would not do, because a mention comes as two events.
        id=f"slack:{channel}:{ts}",
        place=_place(channel, ts, event.get("thread_ts")),
        sender=f"slack:{event['user']}",
        private=is_direct(channel),
        ref=ts,
        outsider=_is_outside(me, event.get("user_team") or event.get("team") or team),
        text="\n".join([_as_typed(text), *(as_quotation(_as_typed(each)) for each in shared)]).strip(),
        reply_to=event.get("thread_ts", ""),
        addressed=mentions_me or is_direct(channel),
        for_others=bool(_MENTION.search(own)),
        mentions=_mentioned(own),
        files=files,
    )


def _command(payload: Payload, me: Identity) -> Message:
    text, _ = _without_my_name(payload.get("text", ""), me)
    return Message(
        id=f"slack:command:{payload['trigger_id']}",
        place=Place(f"slack:{payload['channel_id']}"),
        sender=f"slack:{payload['user_id']}",
        private=is_direct(payload["channel_id"]),
        outsider=_is_outside(me, payload.get("team_id")) or _is_in_another_enterprise(me, payload),
        trigger=payload["trigger_id"],
        text=_as_typed(text) or "help",
        addressed=True,
        for_others=bool(_MENTION.search(text)),
        mentions=_mentioned(text),
    )


def _press(payload: Payload, me: Identity) -> Press:
    action, user = payload["actions"][0], payload["user"]["id"]
    if is_in_home(payload):
        where, place, ref = "home", Place(f"slack:{user}"), ""
    else:
        channel, ref = payload["channel"]["id"], payload["message"]["ts"]
        where, place = f"{channel}:{ref}", _place(channel, ref, payload["message"].get("thread_ts"))
    return Press(
        id=f"slack:press:{where}:{user}:{action['action_id']}:{action['action_ts']}",
        place=place,
        sender=f"slack:{user}",
        private=is_in_home(payload) or is_direct(place.native_id),
        ref=ref,
        name=scrub(payload["user"].get("username") or ""),
        outsider=_is_from_outside(me, payload),
        trigger=payload.get("trigger_id") or "",
        data=scrub(action["value"]),
    )


def _submission(payload: Payload, me: Identity) -> Submission:
    view = payload["view"]
    opening = modals.opening_of(view)
    return Submission(
        # If an acknowledgement is lost, the modal stays open and the person submits the same view again.
        id=f"slack:view:{view['id']}",
        place=opening.place,
        sender=f"slack:{payload['user']['id']}",
        private=opening.private,
        ref=opening.ref,
        name=scrub(payload["user"].get("username") or ""),
        outsider=_is_from_outside(me, payload),
        data=opening.data,
        values=modals.values_of(view),
    )


def _is_from_outside(me: Identity, interaction: Payload) -> bool:
    user, team = interaction["user"], interaction.get("team") or {}
    return any(_is_outside(me, each) for each in (user.get("team_id"), user.get("enterprise_id"), team.get("id")))


def _is_outside(me: Identity, team: str | None) -> bool:
    """Another workspace of the same enterprise does not count as outside, since its people have the same ids."""
    if not team or team in (me.team_id, me.enterprise_id):
        return False
    return not me.enterprise_id or team.startswith("E")


def _is_in_another_enterprise(me: Identity, command: Payload) -> bool:
    """Having no enterprise counts too. A slash command names its enterprise, so sister workspaces can be recognised."""
    is_elsewhere = command.get("team_id") not in (None, me.team_id)
    return bool(me.enterprise_id) and is_elsewhere and command.get("enterprise_id") != me.enterprise_id


def _mentioned(text: str) -> tuple[str, ...]:
    return tuple(f"slack:{user}" for user in re.findall(r"<@([A-Z0-9]+)", text))


def _place(channel: str, ts: str, thread_ts: str | None) -> Place:
    return Place(f"slack:{channel}", thread_ts or ("" if is_direct(channel) else ts))


def _without_my_name(text: str, me: Identity) -> tuple[str, bool]:
    rest, count = re.subn(rf"<@{re.escape(me.user_id)}(?:\|[^<>]*)?>[:,：，]?[ \xa0]*", "", text)
    return rest, count > 0


def _as_typed(text: str) -> str:
    unwrapped = _MARKUP.sub(_unwrap, _QUOTATION.sub(lambda quoted: as_quotation(quoted[1] or quoted[2] or ""), text))
    return scrub(unwrapped.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")).strip()


def _unwrap(markup: re.Match[str]) -> str:
    target, label = markup[1], markup[2]
    if target.startswith(("@", "#")):
        return target[0] + (label or target[1:])
    if target.startswith("!"):
        return "@" + (label or target[1:]).removeprefix("@")
    # Slack adds the scheme to a bare domain or address and keeps what was typed as the label.
    scheme_was_added = label and target in {f"http://{label}", f"https://{label}", f"mailto:{label}", f"tel:{label}"}
    return label if scheme_was_added else target
