import pytest


@pytest.fixture
async def runtime(app, database, clock):
    async with app.open(database, clock=clock) as runtime:
        yield runtime


@pytest.fixture
def finish(runtime):
    """Start a task, and give its status once it has ended or parked."""

    async def finish(task, **inputs):
        return await runtime.wait(await runtime.start(task.__name__, inputs))

    return finish
