import asyncio
from contextlib import AsyncExitStack

import pytest


@pytest.fixture
def loop():
    """One event loop for all of a search's examples, so that a service starts only once."""
    with asyncio.Runner() as runner:
        stack = AsyncExitStack()
        runner.enter = lambda manager: runner.run(stack.enter_async_context(manager))
        yield runner
        runner.run(stack.aclose())
