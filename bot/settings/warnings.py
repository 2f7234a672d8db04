"""Warns of settings that are valid, but are probably a mistake."""

from collections.abc import Iterator, Mapping
from difflib import get_close_matches

from handrail.adapters.messages import TERMINAL, Place
from handrail.bot.settings.schema import Settings
from handrail.runtime.roles import MEMBER, TOKEN
from handrail.runtime.task import Task

SHORTEST_TOKEN = 16
USUAL_ROLES = ("member", "reviewer", "operator")


def warnings_about(settings: Settings) -> Iterator[str]:
    tokens = settings.http.tokens if settings.http else {}
    for name, token in tokens.items():
        if len(token.get_secret_value()) < SHORTEST_TOKEN:
            yield f"http.tokens.{name} is short enough to guess. Make one with: openssl rand -hex 32"
    for name, webhook in settings.webhooks.items():
        if len(webhook.secret.get_secret_value()) < SHORTEST_TOKEN:
            yield f"webhooks.{name}.secret is short enough to guess. Make one with: openssl rand -hex 32"
    for holder in {holder for holders in settings.roles.values() for holder in holders}:
        if holder.startswith(TOKEN) and holder.removeprefix(TOKEN) not in tokens:
            yield f"[roles] names {holder}, which is not among http.tokens. Add it there, or remove it"
    for role in {*settings.roles, *settings.channels} - set(USUAL_ROLES):
        for meant in get_close_matches(role, USUAL_ROLES, 1, 0.8):
            yield f"{role} is a role of its own, and not {meant}. If that is a slip, correct it"
    for role, chat in settings.channels.items():
        if (platform := Place(chat).platform) not in settings.platforms:
            yield f"channels.{role} is on {platform}, which is not set up, so it gets no cards. Add [{platform}]"
    for platform in settings.guests.platforms if settings.guests else ():
        if platform not in (*settings.platforms, TERMINAL):
            yield f"guests.platforms names {platform}, which is not set up, so no guest gets in. Add [{platform}]"
    secrets = settings.secrets_file and settings.folder / settings.secrets_file.expanduser()
    if secrets and secrets.stat().st_mode & 0o007:
        yield f"Others on this machine can read the tokens. Run: chmod 600 {secrets}"


def warnings_about_tasks(settings: Settings, tasks: Mapping[str, Task]) -> Iterator[str]:
    for_guests = {name: task for name, task in tasks.items() if task.guests}
    if for_guests and not settings.guests:
        yield f"No guest is let in to start {', '.join(for_guests)}. Add [guests], or remove guests=True"
    if settings.guests and not for_guests:
        yield "No task has guests=True, so guests can only ask for a person. Add it to the tasks that they may start"
    for name, task in for_guests.items():
        if task.started_by != MEMBER:
            yield (
                f"Any guest may start {name}, since started_by={task.started_by!r} limits only people who have a role. "
                "Remove guests=True or started_by"
            )
