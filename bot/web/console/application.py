"""Builds the console's web application, and sets the security headers of its responses."""

from pathlib import Path

from aiohttp import web

from handrail.bot.access.people import People
from handrail.bot.settings.schema import Settings
from handrail.bot.web.console.pages import Pages
from handrail.bot.web.console.rendering import compile_templates
from handrail.runtime.base.clock import Clock
from handrail.storage.store import Store

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-Robots-Tag": "noindex",
}


def console(store: Store, clock: Clock, people: People, settings: Settings) -> web.Application:
    """Returns the application, which must be mounted at /console."""
    compile_templates()
    pages = Pages(store, clock, people, settings)
    app = web.Application(middlewares=[pages.explain_refusals])
    app.add_routes([*pages.routes(), web.static("/assets", Path(__file__).with_name("assets"))])
    app.on_response_prepare.append(_protect)
    return app


async def _protect(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(HEADERS)
    is_an_asset = isinstance(response, web.FileResponse)
    response.headers["Cache-Control"] = "no-cache" if is_an_asset else "no-store"
