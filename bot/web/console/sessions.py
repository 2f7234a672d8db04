"""Exchanges a sign-in link for a session, and keeps the cookies that carry it."""

import re

from aiohttp import web

from handrail.bot.access import tokens
from handrail.bot.access.people import People
from handrail.bot.access.tokens import Purpose
from handrail.bot.web.console.rendering import ROOT
from handrail.bot.web.console.visitor import Visitor
from handrail.runtime.base.clock import Clock
from handrail.storage.store import Store
from handrail.storage.transaction import Tx

SESSION_COOKIE, WANTED_COOKIE = "handrail_session", "handrail_wanted"
WANTED_SECONDS = 3600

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

    async def begin(self, request: web.Request, link_secret: str) -> web.Response | None:
        """Spends the link on a session, or returns None if it is not valid. A wrong link costs a read and no write."""

        def exchange(tx: Tx) -> str | None:
            if (person := tokens.redeem(tx, Purpose.SIGN_IN, link_secret, now)) is None:
                return None
            tokens.redeem(tx, Purpose.SESSION, earlier, now)
            return tokens.issue(tx, Purpose.SESSION, person, now)

        now, earlier = self._clock.now(), request.cookies.get(SESSION_COOKIE, "")
        if not await self.invited_by(link_secret) or not (session := await self._store.write(exchange)):
            return None
        wanted = request.cookies.get(WANTED_COOKIE, "")
        response = see_other(f"/runs/{wanted}" if _RUN_NAME.fullmatch(wanted) else "/")
        self._set_cookie(response, SESSION_COOKIE, session, Purpose.SESSION.lifetime)
        response.del_cookie(WANTED_COOKIE, path=ROOT)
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

    async def _holder(self, purpose: Purpose, secret: str) -> Visitor | None:
        def look_up(tx: Tx) -> Visitor | None:
            person = tokens.holder(tx, purpose, secret, self._clock.now())
            return Visitor(person, roles) if person and (roles := self._people.load(tx).roles_of(person)) else None

        return await self._store.quick_read(look_up)

    def _set_cookie(self, response: web.Response, name: str, value: str, seconds: int) -> None:
        response.set_cookie(name, value, max_age=seconds, path=ROOT, httponly=True, samesite="Lax", secure=self._secure)


def see_other(path: str) -> web.Response:
    return web.Response(status=303, headers={"Location": ROOT + path})
