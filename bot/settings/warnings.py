"""Warns of settings that are valid, but are probably a mistake."""

from collections.abc import Iterator
from difflib import get_close_matches

from handrail.adapters.messages import Place
from handrail.bot.settings.schema import Settings
from handrail.runtime.roles import TOKEN

SHORTEST_TOKEN = 16
USUAL_ROLES = ("member", "reviewer", "operator")


def warnings_about(settings: Settings) -> Iterator[str]:
    tokens = settings.http.tokens if settings.http else {}
    for name, token in tokens.items():
        if len(token.get_secret_value()) < SHORTEST_TOKEN:
            yield f"http.tokens.{name} is short enough to guess. Make one with: openssl rand -hex 32"
    for holder in {holder for holders in settings.roles.values() for holder in holders}:
        if holder.startswith(TOKEN) and holder.removeprefix(TOKEN) not in tokens:
            yield f"[roles] names {holder}, which is not among http.tokens. Add it there, or remove it"
    for role in {*settings.roles, *settings.channels} - set(USUAL_ROLES):
        for meant in get_close_matches(role, USUAL_ROLES, 1, 0.8):
            yield f"{role} is a role of its own, and not {meant}. If that is a slip, correct it"
    for role, chat in settings.channels.items():
        if (platform := Place(chat).platform) not in settings.platforms:
            yield f"channels.{role} is on {platform}, which is not set up, so it gets no cards. Add [{platform}]"
    secrets = settings.secrets_file and settings.folder / settings.secrets_file.expanduser()
    if secrets and secrets.stat().st_mode & 0o007:
        yield f"Others on this machine can read the tokens. Run: chmod 600 {secrets}"
