"""A new command is one module and its words."""

import re
import sys
from pathlib import Path

import pytest

from handrail.adapters.messages import Press
from handrail.bot import conversation, locales
from handrail.bot.conversation import commands
from handrail.bot.conversation.registry import COMMANDS, find_commands
from handrail.bot.wording.catalogue import catalogue
from handrail.testing import Chat

KNOCK = """
from handrail.bot.conversation.spec import NUMBER, CommandSpec
from handrail.bot.conversation.turn import Response
from handrail.bot.wording.layout import note


def parse(line):
    return line.command(rest=line.tail) if line.tail.isdigit() else None


async def knock(context, turn):
    times = int(turn.command.rest)
    again = turn.words.button("Again", "knock", times + 1)
    return Response(note(f"Knocked {times} times in {turn.words.language}", buttons=(again,)))


COMMANDS = (CommandSpec("knock", knock, parse, button=NUMBER, role="porter", refusal="control.nothing_changed"),)
"""


@pytest.fixture
def module(tmp_path, monkeypatch):
    """The path of a module that counts as one in `commands/`."""
    monkeypatch.setattr(commands, "__path__", [*commands.__path__, str(tmp_path)])
    yield tmp_path / "made_up.py"
    sys.modules.pop(f"{commands.__name__}.made_up", None)


@pytest.fixture
async def door(app, module, monkeypatch):
    module.write_text(KNOCK)
    monkeypatch.setitem(COMMANDS, "knock", find_commands()["knock"])
    for language, words in {"en": "knock rap", "zh": "敲门"}.items():
        monkeypatch.setitem(locales.load(language, "commands")["words"], "knock", words)
    async with Chat(app, roles={"porter": ["pat"], "finance": ["fay"]}) as chat:
        yield chat


@pytest.mark.parametrize(("text", "language"), [("knock 2", "en"), ("/Rap ２", "en"), ("敲门2", "zh")])
async def test_a_made_up_command_replies_when_typed_and_when_pressed(door, text, language):
    [typed] = await door.say(text, person="pat")
    [pressed] = await door.press("Again", person="pat")
    assert (typed.text, pressed.text) == (f"Knocked 2 times in {language}", f"Knocked 3 times in {language}")


async def test_its_role_guards_both_its_word_and_its_button(door):
    await door.say("knock 2", person="pat")
    for person, refusal in {"fay": "Nothing changed.", "stranger": "test:stranger"}.items():
        posts = await door.say("knock 2", person=person) + await door.press("Again", person=person)
        assert [refusal in post.text for post in posts] == [True, True]


async def test_what_does_not_fit_its_parser_or_its_button_never_reaches_its_handler(door):
    [talk] = await door.say("knock on wood", person="pat")
    [altered] = await door._deliver(Press(**door._incoming("pat"), data="en knock twice"), wait=True)
    assert "did not understand" in talk.text and "button" in altered.text


def test_a_verb_cannot_be_declared_twice(module):
    module.write_text(KNOCK.replace('CommandSpec("knock"', 'CommandSpec("approve"'))
    with pytest.raises(ValueError, match="'approve', which exists already"):
        find_commands()


@pytest.mark.parametrize("language", locales.LANGUAGES)
def test_a_language_has_every_key_and_names_only_declared_commands(language):
    own, default = locales.load(language, "commands"), locales.load(locales.DEFAULT, "commands")
    for table in ("words", "sentences", "guesses", "phrases"):
        assert own[table].keys() == default[table].keys()
    assert {*own["words"], *own["sentences"], *own["guesses"]} <= COMMANDS.keys()
    words = " ".join(own["words"].values()).split()
    assert len(set(words)) == len(words)


@pytest.mark.parametrize("spec", COMMANDS.values(), ids=COMMANDS)
def test_the_messages_that_a_command_names_exist(spec):
    for key in filter(None, [spec.usage, spec.refusal, f"recap.{spec.topic}"]):
        assert key in catalogue(locales.DEFAULT)
    assert spec.refusal or spec.role in (None, "member")


def test_the_conversation_code_names_no_language_and_no_platform():
    for path in Path(conversation.__file__).parent.rglob("*.py"):
        assert not re.search('[\u3400-\u9fff]|"zh"|"en"|slack|telegram', path.read_text(), re.IGNORECASE), path
