"""Connects to an agent's MCP servers on demand, and keeps a lost connection from passing for a tool's refusal."""

import os
import tempfile
import weakref
from collections.abc import Awaitable, Callable
from contextlib import suppress
from copy import copy
from functools import partial
from typing import Any, TextIO

import fastmcp
from fastmcp.client.transports import StdioTransport
from fastmcp.exceptions import ToolError
from mcp.shared.exceptions import MCPError, SessionNotFoundError
from mcp.types import CONNECTION_CLOSED, INVALID_REQUEST, PARSE_ERROR, REQUEST_TIMEOUT
from pydantic_ai import ModelRetry, RunContext, ToolFailed
from pydantic_ai.mcp import CallToolFunc, MCPToolset, ProcessToolCallback

from handrail.network.errors import network_error_behind
from handrail.runtime.agents import mcp_messages
from handrail.runtime.agents.transports import network_variables, with_shared_client
from handrail.storage.secrets import secrets_among

fastmcp.settings.check_for_updates = "off"  # fastmcp may have read the environment before we set it
mcp_messages.be_lenient()

# The client reports its own troubles, and a proxy's 502, in the form of a server's answer.
_MADE_BY_THE_CLIENT = (CONNECTION_CLOSED, REQUEST_TIMEOUT, PARSE_ERROR, INVALID_REQUEST)
_HTTP_ERROR = "Server returned an error response"
_TAIL_BYTES = 8192


class ServerDown(ConnectionError):
    timed_out = False


class Server:
    def __init__(self, theirs: MCPToolset[Any], toolset_id: str) -> None:
        self.name = toolset_id
        self.is_needed = False
        """True if the run blocks while this server is down. Otherwise the model is told, and goes on without it."""
        self.again = partial(Server, theirs, toolset_id)
        """Makes another like this one, with a connection of its own."""
        self.toolset = copy(theirs)
        self.toolset.id = toolset_id
        self.toolset.process_tool_call = partial(self._call_tool, theirs.process_tool_call)
        transport = theirs.client.transport
        self._stderr: TextIO | None = None
        self._is_ours = not theirs.is_running
        if self._is_ours:  # use a connection of our own, which we can replace if it dies and must close
            self.toolset.client = theirs.client.new()
            if isinstance(transport, StdioTransport):
                process = (
                    transport.command,
                    transport.args,
                    network_variables() | (transport.env or {}),
                    transport.cwd,
                )
                log_file = transport.log_file or self._keep_stderr()
                self.toolset.client.transport = StdioTransport(*process, keep_alive=False, log_file=log_file)
            else:
                self.toolset.client.transport = with_shared_client(self.toolset.client.transport)
        settings = (getattr(transport, "env", None) or {}) | (getattr(transport, "headers", None) or {})
        self.secrets = secrets_among(settings | {"url": getattr(transport, "url", "")})
        self._is_connected = False

    async def connect(self) -> None:
        if not self._is_connected:
            try:
                await self.toolset.__aenter__()
            except Exception as error:
                raise self._down("cannot be reached", error) from None
            self._is_connected = True
            if self._is_ours:
                # A model reads a result that strays from its output schema, and a write that gave one has happened.
                self.toolset.client.session.validate_tool_result = _accept  # type: ignore[method-assign]

    async def disconnect(self) -> None:
        """Leaves the connection. A write in flight has entered it too, so it stays open until that ends."""
        if self._is_connected:
            self._is_connected = False
            with suppress(Exception):  # closing raises again the error that broke the connection
                await self.toolset.__aexit__(None, None, None)

    async def ask(self, request: Callable[[], Awaitable[Any]]) -> Any:
        """Makes a request that is not a tool call, so that any error counts as the server's."""
        await self.connect()
        try:
            return await request()
        except Exception as error:
            await self.disconnect()
            raise self._down("did not answer", error) from None

    async def _call_tool(
        self,
        theirs: ProcessToolCallback | None,
        context: RunContext[Any],
        call: CallToolFunc,
        name: str,
        arguments: dict[str, Any],
    ) -> Any:
        """Raises `ServerDown` on a lost connection, where pydantic-ai would have the model retry a write blindly."""

        async def watched(name: str, args: dict[str, Any], *, metadata: dict[str, Any] | None = None) -> Any:
            try:
                return await call(name, args, metadata=metadata)
            except Exception as error:
                if _is_an_answer(error):
                    raise
                await self.disconnect()
                raise self._down("did not answer", error) from None

        return await (theirs(context, watched, name, arguments) if theirs else watched(name, arguments))

    def _keep_stderr(self) -> TextIO:
        """Returns a file for the server's stderr, which stays out of our log since it may contain secrets."""
        self._stderr = tempfile.TemporaryFile("a+")  # noqa: SIM115
        weakref.finalize(self, self._stderr.close)
        return self._stderr

    def _last_words(self) -> str:
        if self._stderr is None:
            return ""
        file = self._stderr.fileno()
        tail = os.pread(file, _TAIL_BYTES, max(os.fstat(file).st_size - _TAIL_BYTES, 0))
        return tail.decode(errors="replace").strip().rpartition("\n")[2]

    def _down(self, what: str, error: BaseException) -> ServerDown:
        error = network_error_behind(error) or _root_of(error)
        cause = f"It last printed: {printed}" if (printed := self._last_words()) else str(error) or type(error).__name__
        down = ServerDown(f"the MCP server “{self.name}” {what}{'.' if printed else ':'} {cause}")
        down.timed_out = _is_a_timeout(error)
        return down


async def _accept(name: str, result: object) -> None:
    return None


def _is_a_timeout(error: BaseException) -> bool:
    if isinstance(error, TimeoutError) or (isinstance(error, MCPError) and error.code == REQUEST_TIMEOUT):
        return True
    return error.__cause__ is not None and _is_a_timeout(_root_of(error.__cause__))


def _is_an_answer(error: BaseException) -> bool:
    """Whether the error came from the server itself, and not from the transport."""
    if isinstance(error, ModelRetry | ToolFailed):
        return error.__cause__ is None or _is_an_answer(_root_of(error.__cause__))
    if isinstance(error, MCPError):
        is_from_client = error.code in _MADE_BY_THE_CLIENT or error.message == _HTTP_ERROR
        return not (is_from_client or isinstance(error, SessionNotFoundError))
    return isinstance(error, ToolError)


def _root_of(error: BaseException) -> BaseException:
    return _root_of(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
