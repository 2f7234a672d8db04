"""Templates, and the few ways in which they show a value."""

import re
from datetime import UTC, datetime
from functools import cache
from typing import Any

from aiohttp import web
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from handrail.bot.run_filter import MOST_CHARACTERS
from handrail.bot.web.console.language import labels
from handrail.bot.wording.catalogue import Words, clip
from handrail.bot.wording.layout import BAR_CELLS
from handrail.bot.wording.marks import Marked, carrying, paragraph
from handrail.bot.wording.times import stamp
from handrail.text import scrub

ROOT = "/console"

_BAR = re.compile(f"([▰▱]{{{BAR_CELLS}}}) (.*)", re.DOTALL)


def render(request: web.Request, words: Words, template: str, *, status: int = 200, **values: Any) -> web.Response:
    page = _environment().get_template(f"{template}.html")
    html = page.render(url=request.rel_url, words=words, labels=labels(words.language), **values)
    # A task's JSON can hold a NUL, and that of an older run half of a surrogate pair.
    return web.Response(body=scrub(html).encode(), status=status, content_type="text/html", charset="utf-8")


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
        finalize=_with_times_marked,
    )
    environment.globals.update(root=ROOT, most_characters=MOST_CHARACTERS, stamp=stamp)
    environment.filters.update(in_utc=_in_utc, fill=_fill, as_bar=_as_bar, clip=clip)
    return environment


def _with_times_marked(value: object) -> object:
    """Puts each time in a text into an element, which `times.js` shows in the browser's zone."""
    if not isinstance(value, Marked):
        return value
    parts, end = list[str](), 0
    for time in paragraph(value).times:
        start = time.start or 0
        parts += [value[end:start], Markup('<time datetime="{}">{}</time>').format(_in_utc(time.at), time.label)]
        end = start + len(time.label)
    return Markup().join([*parts, value[end:]])


def _in_utc(moment: float) -> str:
    return f"{datetime.fromtimestamp(moment, UTC):%Y-%m-%dT%H:%M:%SZ}"


def _fill(label: str, time: str) -> str:
    return carrying(label.format(time=time), time)


def _as_bar(line: str) -> tuple[float, str] | None:
    """Returns the share that is done and the caption, if this line is one of chat's progress bars."""
    match = _BAR.fullmatch(line)
    return (match[1].count("▰") / BAR_CELLS, match[2]) if match else None
