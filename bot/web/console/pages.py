"""What the console answers to each request."""

import logging
from collections.abc import Awaitable, Callable
from functools import partial

from aiohttp import web
from aiohttp.typedefs import Handler

from handrail.bot.access.people import People
from handrail.bot.access.tokens import Purpose
from handrail.bot.run_filter import BadFilter, read_filter
from handrail.bot.settings.schema import Settings
from handrail.bot.web.console import downloads
from handrail.bot.web.console.language import preferred
from handrail.bot.web.console.rendering import ROOT, render
from handrail.bot.web.console.run_list import ALL, ENDED, LIVE, VIEWS, WAITING_VIEWS, run_list
from handrail.bot.web.console.run_page import run_page
from handrail.bot.web.console.sessions import Sessions, see_other
from handrail.bot.web.console.visitor import Visitor
from handrail.bot.wording.catalogue import Words
from handrail.runtime.base.clock import Clock
from handrail.runtime.errors import UnknownRun
from handrail.runtime.refusals import RefusalLog
from handrail.storage.blobs import Altered
from handrail.storage.errors import StorageError
from handrail.storage.records.refusals import Grounds, RefusalRecord, Way
from handrail.storage.store import Store
from handrail.storage.tables.pages import NEWEST
from handrail.storage.transaction import Tx

log = logging.getLogger(__name__)

SEARCH_FIELDS = ("q", "task", "since", "until")


class Pages:
    def __init__(self, store: Store, clock: Clock, people: People, settings: Settings) -> None:
        self._store = store
        self._clock = clock
        self._people = people
        self._refusals = RefusalLog(store, clock, people)
        self._language = settings.language
        self._zone = settings.timezone
        self._sessions = Sessions(store, clock, people, secure=settings.public_url.startswith("https:"))

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("", self._to_the_list),
            web.get("/runs", self._to_the_list),
            web.get("/", self._signed_in(self._list)),
            web.get("/runs/{run}", self._signed_in(self._run)),
            web.get("/runs/{run}/files/{sha256:[0-9a-f]{64}}", self._signed_in(self._file)),
            web.get("/sign-in", self._offer_sign_in),
            web.post("/sign-in", self._sign_in),
            web.post("/sign-out", self._sessions.end),
        ]

    @web.middleware
    async def explain_refusals(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        # Another site's form could otherwise sign a visitor out, or in as someone else.
        if request.method == "POST" and request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site"):
            return self._notice(request, "other_site", 403)
        try:
            return await handler(request)
        except (web.HTTPNotFound, UnknownRun):
            path, mark, query = request.raw_path.partition("?")
            if request.match_info.http_exception and path.endswith("/"):
                return see_other(path.removeprefix(ROOT).rstrip("/") + mark + query)
            return self._notice(request, "not_found", 404)
        except Altered as error:
            log.warning("A file was not served: %s", error)
            return self._notice(request, "altered", 409)
        except StorageError as error:
            log.error("A page was not served: %s", error)
            return self._notice(request, "unavailable", 503)

    def _signed_in(self, handler: Callable[[web.Request, Visitor], Awaitable[web.Response]]) -> Handler:
        async def checked(request: web.Request) -> web.Response:
            if visitor := await self._sessions.visitor(request):
                async with self._refusals.attempt(visitor.person, "view", way=Way.CONSOLE, place=request.remote or ""):
                    self._sessions.forget_wanted(request, response := await handler(request, visitor))
                return response
            response = await self._how_to_sign_in(request, "signed_out")
            self._sessions.remember_wanted(response, request.match_info.get("run", ""))
            return response

        return checked

    async def _to_the_list(self, _: web.Request) -> web.Response:
        return see_other("/")

    async def _list(self, request: web.Request, visitor: Visitor) -> web.Response:
        words, view, before = self._words(request, visitor), request.query.get("show", ALL), _before(request, "runs")
        if view not in VIEWS:
            raise web.HTTPNotFound
        typed = {name: text for name in SEARCH_FIELDS if (text := request.query.get(name, "").strip())}
        view = ALL if typed and view in WAITING_VIEWS else view
        show = partial(render, request, words, "runs", view=view, typed=typed, live=LIVE, ended=ENDED)
        q, task, since, until = (typed.get(name, "") for name in SEARCH_FIELDS)
        try:
            wanted = read_filter(q, [], [task] if task else [], since, until, now=words.now, zone=words.zone)
        except BadFilter as error:
            return show(status=400, listed=None, problem=error.problem)
        listed = await self._store.read(lambda tx: run_list(tx, words, visitor, view, wanted, before))
        return show(listed=listed, problem=None)

    async def _run(self, request: web.Request, visitor: Visitor) -> web.Response:
        words, name, before = self._words(request, visitor), request.match_info["run"], partial(_before, request)
        page = await self._store.read(lambda tx: run_page(tx, words, visitor, visitor.run_named(tx, name), before))
        return render(request, words, "run", page=page, run=page.status)

    async def _file(self, request: web.Request, visitor: Visitor) -> web.Response:
        run, sha256, name = request.match_info["run"], request.match_info["sha256"], request.query.get("name", "")

        def is_theirs(tx: Tx) -> bool:
            return downloads.belongs_to(tx, visitor.run_named(tx, run).id, name, sha256)

        if not await self._store.read(is_theirs):
            raise web.HTTPNotFound
        return await downloads.attachment(self._store.files, name, sha256)

    async def _offer_sign_in(self, request: web.Request) -> web.Response:
        """Shows a button that spends the link. A GET must not spend it, since link previews and scanners fetch it."""
        secret = request.query.get("pass", "")
        if invited := await self._sessions.invited_by(secret):
            response = render(request, self._words(request), "sign_in", person=invited.person)
            self._sessions.mark_browser(response)
            return response
        if await self._sessions.visitor(request):
            return see_other("/")
        return await self._how_to_sign_in(request, "link_spent" if secret else "signed_out")

    async def _sign_in(self, request: web.Request) -> web.Response:
        response = await self._sessions.begin(request, request.query.get("pass", ""))
        return await self._how_to_sign_in(request, "link_spent") if response is None else response

    async def _how_to_sign_in(self, request: web.Request, why: str) -> web.Response:
        """Someone who has shown no link and no session has merely not signed in yet, which is not recorded."""
        words, is_by_link = self._words(request), why == "link_spent"
        if (person := await self._sessions.turned_away(request, is_by_link=is_by_link)) is not None:
            grounds, tried = Grounds.STRANGER if person else Grounds.WRONG_TOKEN, "sign_in" if is_by_link else "view"
            place = request.remote or ""
            self._refusals.count(RefusalRecord(grounds, tried, person=person, way=Way.CONSOLE, place=place))
        lasts, returns = words.duration(Purpose.SIGN_IN.lifetime), "run" in request.match_info
        response = render(request, words, "signed_out", status=401, why=why, lasts=lasts, returns=returns)
        response.headers["WWW-Authenticate"] = "Cookie"  # A browser shows the page for a scheme that it does not know.
        return response

    def _notice(self, request: web.Request, why: str, status: int) -> web.Response:
        return render(request, self._words(request), "notice", status=status, why=why)

    def _words(self, request: web.Request, visitor: Visitor | None = None) -> Words:
        language = preferred(request.headers.get("Accept-Language", ""), self._language)
        now, reader = self._clock.now(), visitor.person if visitor else ""
        return Words(language, now, reader, self._people, zone=self._zone, detailed=True, has_buttons=False)


def _before(request: web.Request, name: str) -> int:
    """Reads where a page begins from the query. Anything but a number gives the newest page."""
    text = request.query.get(name, "")
    return int(text) or NEWEST if text.isdecimal() and len(text) <= 18 else NEWEST
