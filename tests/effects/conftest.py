import pytest

from handrail.testing import Chat


@pytest.fixture
async def chat(app):
    async with Chat(app, roles={"member": ["ann", "bob"], "operator": ["olga"]}) as chat:
        yield chat
