"""A made-up platform, written as a real one would be.

Its ids keep their case, it has no threads or edits, and its two credentials can only be checked together. A message is
an HTTP request, and the response is the bot's next post.
"""

import asyncio
from uuid import uuid4

from aiohttp import web

from handrail.adapters.adapter import IdFormat, InitPrompt, Platform
from handrail.adapters.errors import MessageGone
from handrail.adapters.messages import Message, Place
from handrail.adapters.shared.findings import Finding
from handrail.adapters.shared.plain_text import plain
from handrail.adapters.shared.settings import Secret, Section

SECRET = "the-right-secret"


class Pigeon(Section):
    app_id: str
    app_secret: Secret


class PigeonAdapter:
    platform = "pigeon"

    def __init__(self, *, app_id, app_secret, now, sleep):
        self._app_id, self._app_secret = app_id, app_secret
        self._listening, self._posts = asyncio.Event(), asyncio.Queue()

    def routes(self):
        return [web.post("/pigeon/{sender}", self._receive)]

    async def check(self, chats):
        if self._app_secret == SECRET:
            yield Finding("ok", f"Signed in as {self._app_id}, with the chats {sorted(chats)}.")
        else:
            yield Finding("error", "pigeon.app_secret is refused.")

    async def listen(self, accept):
        self._accept = accept
        self._listening.set()
        await asyncio.Event().wait()

    async def _receive(self, request):
        sender, text = f"pigeon:{request.match_info['sender']}", await request.text()
        await self._listening.wait()
        await self._accept(
            Message(id=f"pigeon:{uuid4()}", place=Place(sender), sender=sender, private=True, text=text, addressed=True)
        )
        return web.Response(text=await self._posts.get())

    async def send(self, place, part, *, key, reply_to=""):
        self._posts.put_nowait(plain(part))
        return ""

    async def edit(self, place, ref, part):
        raise MessageGone

    def split(self, card):
        return [card]

    def rates(self, place, *, editing):
        return ()

    def problem(self):
        return None

    async def close(self):
        pass


PLATFORM = Platform(
    name="pigeon",
    settings=Pigeon,
    adapter=PigeonAdapter,
    person_id=IdFormat("ou_[A-Za-z0-9]+", example="ou_aB1"),
    chat_id=IdFormat("o[uc]_[A-Za-z0-9=]+", example="oc_xY=="),
    init_prompts=[InitPrompt("app_id", "Copy the app's id."), InitPrompt("app_secret", "Copy the app's secret.")],
)
