from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from aiohttp import web
from pydantic import BaseModel

KEY_HEADER = "Idempotency-Key"
RESUME_HEADER = "Last-Event-ID"


@dataclass(frozen=True)
class Call:
    request: web.Request
    actor: str
    request_id: str | None

    @property
    def run(self) -> str:
        return self.request.match_info["run"]


@dataclass(frozen=True)
class Operation:
    method: str
    name: str
    path: str
    summary: str
    takes: type[BaseModel]
    """The body of a POST, or the query of a GET."""
    gives: type[BaseModel] | None
    """The body of the response, or None for a stream of events."""
    handler: Callable[[Call, Any], Awaitable[BaseModel | web.StreamResponse]]
    status: int = 200

    @property
    def verb(self) -> str:
        """What the record of refused attempts calls it, which is the chat's word where there is one."""
        return "run" if self.name == "start" else self.name.partition("_")[0]
