"""No Python at all: a model, the real mcp-server-git and a scratch repository."""

import subprocess

import pytest

from tests.support.fakes.models import Call, FakeProvider
from tests.support.processes import kill_9

pytestmark = pytest.mark.slow


async def test_a_commit_asked_for_in_plain_words_survives_kill_9_and_is_made_once(here, fake):
    repository = here.folder / "repository"

    def git(*arguments):
        return subprocess.check_output(["git", "-C", repository, *arguments], text=True)

    repository.mkdir()
    git("init", "-q")
    (repository / "notes.txt").write_text("notes")
    git("add", "notes.txt")
    (here.folder / "tasks.py").unlink()
    where = {"repo_path": str(repository)}
    script = Call("git_status", where), Call("git_commit", where | {"message": "Add notes"}), "I committed the notes."
    async with FakeProvider(*script) as provider:
        sections = {
            fake.platform: fake.settings(),
            "roles": {"member": [fake.person(1)], "reviewer": [fake.person(2)]},
            "agent": provider.settings("anthropic" if fake.platform == "slack" else "openai"),
            "agent.mcp.git": {"command": "mcp-server-git --repository repository"},
        }
        here.configure(**sections)
        serve = await here.serve()
        await fake.say("please commit the staged notes", chat=fake.group(1), mention=True)
        card = await fake.post_with("message: Add notes")
        await fake.say("where is it now?", chat=fake.group(1), mention=True)
        answer = (await fake.post_with("Latest:")).text
        assert "Turn 2" in answer and "to approve “git_commit”" in answer
        assert "notes.txt" in provider.asked[1].results[0] and git("rev-list", "--all") == ""
        await kill_9(serve)

        await here.serve()
        await fake.press(card, "Approve", person=2)
        result = (await fake.post_with("I committed the notes.")).text
    assert git("log", "--all", "--format=%s") == "Add notes\n"
    assert git("rev-parse", "HEAD")[:7] in result
    assert [asked.turn for asked in provider.asked] == [1, 2, 3]
