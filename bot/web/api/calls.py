from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from aiohttp import web
from pydantic import BaseModel

KEY_HEADER = "Idempotency-Key"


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
