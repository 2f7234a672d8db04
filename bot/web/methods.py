"""Answers OPTIONS for every route of the server, and has each 405 say which methods the path does take."""

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler


@web.middleware
async def answer_options(request: web.Request, handler: Handler) -> web.StreamResponse:
    """It sends no CORS headers, so another site's script still cannot call the service."""
    if isinstance(refusal := request.match_info.http_exception, web.HTTPMethodNotAllowed):
        refusal.headers[hdrs.ALLOW] = allowed = ", ".join(sorted({*refusal.allowed_methods, hdrs.METH_OPTIONS}))
        if request.method == hdrs.METH_OPTIONS:
            return web.Response(status=204, headers={hdrs.ALLOW: allowed})
    return await handler(request)
