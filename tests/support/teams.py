"""A `handrail.testing.Chat` with members, reviewers and operators."""

import pytest

from handrail.testing import Chat

ROLES = {"member": ["ann", "bob"], "finance": ["ann", "fay", "finn"], "operator": ["olga", "otto"]}


@pytest.fixture
async def chat(app):
    async with Chat(app, roles={role: list(people) for role, people in ROLES.items()}) as chat:
        yield chat


def texts(posts):
    return "\n".join(post.text for post in posts)


async def kinds(chat, run="R1"):
    return [event.kind async for event in chat.runtime.history(run)]
