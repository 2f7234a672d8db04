"""Exchanges a sign-in link for a session, and keeps the cookies that carry it."""

import hashlib
import re
import secrets

from aiohttp import web

from handrail.bot.access import tokens
from handrail.bot.access.people import People
from handrail.bot.access.tokens import Purpose
from handrail.bot.web.console.rendering import ROOT
from handrail.bot.web.console.visitor import Visitor
from handrail.runtime.base.clock import Clock
from handrail.runtime.ids import run_name
from handrail.storage.store import Store
from handrail.storage.transaction import Tx

SESSION_COOKIE, WANTED_COOKIE, BROWSER_COOKIE = "handrail_session", "handrail_wanted", "handrail_browser"
WANTED_SECONDS = 3600
REPEAT_SECONDS = 60

_RUN_NAME = re.compile("[Rr]?[0-9]{1,18}")


class Sessions:
    def __init__(self, store: Store, clock: Clock, people: People, *, secure: bool) -> None:
        self._store = store
        self._clock = clock
        self._people = people
        self._secure = secure

    async def visitor(self, request: web.Request) -> Visitor | None:
        return await self._holder(Purpose.SESSION, request.cookies.get(SESSION_COOKIE, ""))

    async def invited_by(self, link_secret: str) -> Visitor | None:
        """Returns whom a sign-in link is for, without spending it."""
        return await self._holder(Purpose.SIGN_IN, link_secret)

    async def turned_away(self, request: web.Request, *, is_by_link: bool) -> str | None:
        """Returns whose link or session was not accepted: "" if it is nobody's, and None if there was none."""
        purpose, now = Purpose.SIGN_IN if is_by_link else Purpose.SESSION, self._clock.now()
        if not (secret := request.query.get("pass") if is_by_link else request.cookies.get(SESSION_COOKIE)):
            return None
        return await self._store.quick_read(lambda tx: tokens.holder(tx, purpose, secret, now)) or ""

    def mark_browser(self, response: web.Response) -> None:
        """Gives the browser that is offered the button a secret of its own, by which `begin` knows a second click."""
        self._set_cookie(response, BROWSER_COOKIE, secrets.token_hex(24), Purpose.SIGN_IN.lifetime + REPEAT_SECONDS)

    async def begin(self, request: web.Request, link_secret: str) -> web.Response | None:
        """Spends the link on a session, or returns None if it is not valid. A wrong link costs no commit of its own.

        A browser drops the answer to the first click of a double click. The session's secret is therefore made from
        the link and the browser's own secret, so that the second click finds the same session and nobody else can.
        """
        now, earlier = self._clock.now(), request.cookies.get(SESSION_COOKIE, "")
        browser = request.cookies.get(BROWSER_COOKIE) or secrets.token_hex(24)
        session = hashlib.sha256(f"{link_secret} {browser}".encode(errors="replace")).hexdigest()[:48]

        def exchange(tx: Tx) -> None:
            if person := tokens.redeem(tx, Purpose.SIGN_IN, link_secret, now):
                tokens.redeem(tx, Purpose.SESSION, earlier, now)
                tokens.issue(tx, Purpose.SESSION, person, now, secret=session)

        def destination(tx: Tx) -> str | None:
            # Only a session that has just begun will still be valid then.
            then = now + Purpose.SESSION.lifetime - REPEAT_SECONDS
            if not (visitor := self._visitor(tx, tokens.holder(tx, Purpose.SESSION, session, then))):
                return None
            # It may have been someone else who wanted that run, before they left this browser.
            run = visitor.find_run(tx, request.cookies.get(WANTED_COOKIE, ""))
            return f"/runs/{run_name(run.id)}" if run else "/"

        if await self.invited_by(link_secret):
            await self._store.write(exchange)
        if not (path := await self._store.quick_read(destination)):
            return None
        self._set_cookie(response := see_other(path), SESSION_COOKIE, session, Purpose.SESSION.lifetime)
        return response

    async def end(self, request: web.Request) -> web.Response:
        now, secret = self._clock.now(), request.cookies.get(SESSION_COOKIE, "")
        if await self._store.quick_read(lambda tx: tokens.holder(tx, Purpose.SESSION, secret, now)):
            await self._store.write(lambda tx: tokens.redeem(tx, Purpose.SESSION, secret, now))
        response = see_other("/")
        response.del_cookie(SESSION_COOKIE, path=ROOT)
        return response

    def remember_wanted(self, response: web.Response, run: str) -> None:
        """Remembers which run to show after sign-in. Only its name is kept, so this can never lead to another site."""
        if _RUN_NAME.fullmatch(run):
            self._set_cookie(response, WANTED_COOKIE, run, WANTED_SECONDS)

    def forget_wanted(self, request: web.Request, response: web.Response) -> None:
        if WANTED_COOKIE in request.cookies:
            response.del_cookie(WANTED_COOKIE, path=ROOT)

    async def _holder(self, purpose: Purpose, secret: str) -> Visitor | None:
        now = self._clock.now()
        return await self._store.quick_read(lambda tx: self._visitor(tx, tokens.holder(tx, purpose, secret, now)))

    def _visitor(self, tx: Tx, person: str | None) -> Visitor | None:
        """Someone with no role, such as a guest, is no visitor whatever token they hold."""
        people = self._people.load(tx)
        return Visitor(person, people) if person and people.roles_of(person) else None

    def _set_cookie(self, response: web.Response, name: str, value: str, seconds: int) -> None:
        response.set_cookie(name, value, max_age=seconds, path=ROOT, httponly=True, samesite="Lax", secure=self._secure)


def see_other(path: str) -> web.Response:
    return web.Response(status=303, headers={"Location": ROOT + path})
