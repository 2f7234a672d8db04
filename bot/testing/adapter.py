"""An in-memory platform that keeps the bot's posts in a list."""

import asyncio
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from handrail.adapters.adapter import Accept, Rate
from handrail.adapters.messages import Button, Card, Place, Upload

PLATFORM = "test"
SHARED_CHAT = f"{PLATFORM}:chat"


@dataclass
class Post:
    """One of the bot's messages, as it reads now."""

    _card: Card = field(repr=False)
    _key: str = field(repr=False)
    _chat: str = field(default=SHARED_CHAT, repr=False)
    _former_buttons: tuple[Button, ...] = field(default=(), repr=False)
    """Those that edits have removed. On a platform, a press can overtake the edit."""

    @property
    def private_to(self) -> str | None:
        """The person in whose private chat it is, or None if it is in the shared chat."""
        return None if self._chat == SHARED_CHAT else Place(self._chat).native_id

    @property
    def text(self) -> str:
        return "\n\n".join(filter(None, [self._card.title, *(paragraph.text for paragraph in self._card.body)]))

    @property
    def buttons(self) -> list[str]:
        return [button.label for button in self._card.buttons]

    @property
    def mentions(self) -> list[str]:
        """The people whom it notifies, by the names that `Chat` knows them by."""
        mentioned = (mention.person for paragraph in self._card.body for mention in paragraph.mentions)
        return [person.removeprefix(f"{PLATFORM}:") for person in mentioned]

    @property
    def files(self) -> dict[str, bytes]:
        return {file.name: file.content for file in self._card.files}

    def __repr__(self) -> str:
        return f"Post({self.text!r}, buttons={self.buttons}, files={list(self.files)})"


class ListAdapter:
    platform = PLATFORM

    def __init__(
        self, posts: list[Post], guests_posts: Mapping[str, list[Post]], uploads: list[bytes], absent: Collection[str]
    ) -> None:
        """`guests_posts` has a list for each guest's name, and `posts` gets those of every other chat."""
        self.accept: asyncio.Future[Accept] = asyncio.get_running_loop().create_future()
        self.has_crashed = False
        """It is True after a simulated crash, from which point nothing is posted."""
        self._posts = posts
        self._guests_posts = guests_posts
        self._uploads = uploads
        self._absent = absent

    async def listen(self, accept: Accept) -> None:
        self.accept.set_result(accept)

    async def close(self) -> None:
        self.has_crashed = True

    def problem(self) -> str | None:
        return None

    def rates(self, place: Place, *, editing: bool) -> Sequence[Rate]:
        return ()

    def split(self, card: Card) -> list[Card]:
        return [replace(card, files=()), *(Card(files=(file,)) for file in card.files)]

    async def send(self, place: Place, part: Card, *, key: str, reply_to: str = "") -> str:
        if not self.has_crashed:
            self._posts_of(place).append(Post(part, key, place.chat))
        return key

    async def edit(self, place: Place, ref: str, part: Card) -> None:
        for post in self._posts_of(place):
            if post._key == ref and not self.has_crashed:
                post._former_buttons += tuple(each for each in post._card.buttons if each not in part.buttons)
                post._card = part

    async def find(self, place: Place, part: Card, *, key: str, reply_to: str = "", since: float) -> str | None:
        return key if any(post._key == key for post in self._posts_of(place)) else None

    async def download(self, upload: Upload) -> bytes:
        return self._uploads[int(upload.handle)]

    async def is_member(self, person: str, chat: str) -> bool:
        return chat == SHARED_CHAT and person not in self._absent

    def _posts_of(self, place: Place) -> list[Post]:
        return self._posts if place.chat == SHARED_CHAT else self._guests_posts.get(place.native_id, self._posts)
