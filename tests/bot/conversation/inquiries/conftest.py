from pathlib import Path

import pytest

from benchmarks.workplaces import ASKER, Workplace


class Company(Workplace):
    async def ask(self, *messages, person=ASKER):
        """Returns the reply to the last message."""
        for message in messages:
            posts = await self.say(message, person=person, wait=False)
        return posts[-1]

    async def _idle(self, runs_too):
        """The import is at work for the whole test, so nothing waits for it."""
        await self._come_to_rest()
        await self._service.catch_up()


@pytest.fixture
async def company():
    """A chat with eight runs, one in each kind of state."""
    async with Company(Path(__file__).with_name("company.toml")) as company:
        yield company
