"""Templates, and the few ways in which they show a value."""

import re
from datetime import datetime
from functools import cache
from typing import Any
from zoneinfo import ZoneInfo

from aiohttp import web
from jinja2 import Environment, PackageLoader, StrictUndefined

from handrail.bot.run_filter import MOST_CHARACTERS
from handrail.bot.web.console.language import labels
from handrail.bot.wording.catalogue import Words, clip
from handrail.bot.wording.layout import BAR_CELLS

ROOT = "/console"

_BAR = re.compile(f"([▰▱]{{{BAR_CELLS}}}) (.*)", re.DOTALL)


def render(request: web.Request, words: Words, template: str, *, status: int = 200, **values: Any) -> web.Response:
    page = _environment().get_template(f"{template}.html")
    html = page.render(url=request.rel_url, words=words, labels=labels(words.language), **values)
    # A task's JSON can hold half of a surrogate pair.
    return web.Response(body=html.encode(errors="replace"), status=status, content_type="text/html", charset="utf-8")


def compile_templates() -> None:
    """Compiles at start-up, since on a first visit it would hold up that page and every chat's reply with it."""
    for name in _environment().list_templates(["html"]):
        _environment().get_template(name)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("handrail.bot.web.console"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals.update(root=ROOT, most_characters=MOST_CHARACTERS)
    environment.filters.update(in_zone=_in_zone, as_bar=_as_bar, clip=clip)
    return environment


def _in_zone(moment: float, zone: str, pattern: str = "%Y-%m-%d %H:%M:%S %Z") -> str:
    return datetime.fromtimestamp(moment, ZoneInfo(zone)).strftime(pattern)


def _as_bar(line: str) -> tuple[float, str] | None:
    """Returns the share that is done and the caption, if this line is one of chat's progress bars."""
    match = _BAR.fullmatch(line)
    return (match[1].count("▰") / BAR_CELLS, match[2]) if match else None
