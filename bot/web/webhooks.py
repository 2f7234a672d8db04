"""Wraps the routes of chat platforms and of [webhooks], so that a delivery which fails their check is on record."""

from functools import partial

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler

from handrail.runtime.refusals import RefusalLog
from handrail.storage.records.refusals import Grounds, RefusalRecord, Way


def recorded(refusals: RefusalLog, route: web.RouteDef) -> web.RouteDef:
    return web.route(route.method, route.path, partial(_deliver, refusals, route.handler), **route.kwargs)


async def _deliver(refusals: RefusalLog, handler: Handler, request: web.Request) -> web.StreamResponse:
    """The path is left out of the record, since some people keep that of a webhook secret."""
    response = await handler(request)
    if response.status in (401, 403):
        refusals.count(RefusalRecord(Grounds.WRONG_SIGNATURE, "deliver", way=Way.WEBHOOK, place=request.remote or ""))
    if response.status == 401:
        response.headers.setdefault(hdrs.WWW_AUTHENTICATE, "Signature")
    return response
