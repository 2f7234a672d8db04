"""Every locale folder is complete, and a new folder is all that a new language needs."""

import json
import os
import re
import shutil
import subprocess
import sys
from string import Formatter

import pytest

from handrail.bot import locales
from handrail.bot.web.console.language import labels
from handrail.bot.wording.catalogue import Words, catalogue
from handrail.runtime.values import typed
from handrail.runtime.values.codec import Codec
from tests.support import ROOT

every_language = pytest.mark.parametrize("language", locales.LANGUAGES)


def placeholders(texts):
    """A language may add a singular form of a message, which need not show the count."""
    return {
        key: {field for _, field, _, _ in Formatter().parse(text) if field}
        for key, text in texts.items()
        if not key.endswith("_one") or key.removesuffix("_one") not in texts
    }


@every_language
def test_the_messages_have_the_same_keys_and_placeholders(language):
    assert placeholders(catalogue(language)) == placeholders(catalogue(locales.DEFAULT))


@every_language
def test_no_message_is_in_two_files(language):
    def count(entry):
        return sum(map(count, entry.values())) if isinstance(entry, dict) else 1

    written = sum(count(locales.load(language, name)) for name in locales.message_files(language))
    assert written == len(catalogue(language))


@every_language
def test_the_console_labels_have_the_same_keys_and_placeholders(language):
    own, default = (
        {part: placeholders(texts) for part, texts in labels(code).items()} for code in (language, locales.DEFAULT)
    )
    assert own == default


@every_language
def test_the_folder_has_a_name_that_a_button_can_carry(language):
    assert re.fullmatch("[a-z]+", language)


@every_language
def test_the_words_for_yes_and_no_are_answers(language):
    for key, meaning in (("yes", True), ("no", False)):
        for word in (Words(language, 0)(f"button.{key}"), *locales.load(language, "language")[key]):
            assert typed.matching_choice(Codec(bool).shape, word) == [meaning], word


def test_a_new_language_cannot_change_the_meaning_of_a_known_answer():
    typed.accept_as_boolean(["No"], True)
    assert typed.matching_choice(Codec(bool).shape, "no") == [False]


@pytest.mark.parametrize(
    ("text", "understood", "language"),
    [
        ("is it done", False, "en"),
        ("status", True, "en"),
        ("blue", False, None),
        ("R12 ?", True, None),
        ("现在到哪了", False, "zh"),
        ("deploy 好了吗", False, "zh"),
        ("看 the deploy of the site", False, "zh"),
        ("send the report to 小王", False, "en"),
    ],
)
def test_the_language_of_a_message(text, understood, language):
    assert locales.language_of(text, understood=understood) == language


MADE_UP = {
    "language": "word = '\\b(?:zib|blen|vorp|jep|nuk|dax)\\b'\nyes = ['jep']\nno = ['nuk']",
    "intents": "stop = ['vorp(?: {it})?']\n[terms]\nit = 'zib'",
    "concepts": "progress = 'blen'\nit = 'zib'",
    "vocabulary": "endings = ''\nignored = 'zib blen'\ncommon = 'vorp'\n[synonyms]",
    "commands": "stop_words = ''\n[words]\nrun = 'dax'\n[sentences]\n[guesses]\n[phrases]\n"
    + "".join(f"{name} = ''\n" for name in locales.load("en", "commands")["phrases"]),
}

CONVERSATION = """
import asyncio

from handrail import App, Run
from handrail.bot.settings.schema import Settings
from handrail.bot.web.console.language import preferred
from handrail.testing import Chat

app = App()


@app.task("Paint")
async def paint(run: Run, wet: bool = False) -> str:
    return f"wet={wet} blue={await run.ask('blue', 'Blue?', bool)}"


async def main():
    assert Settings(language="xx").language == preferred("xx-YY, en;q=0.5", "en") == "xx"

    async with Chat(app) as chat:
        assert "¤" not in (await chat.say("run paint"))[-1].text
        [status] = await chat.say("zib blen?")
        assert "¤" in status.text and "R1" in status.text, status
        await chat.say("vorp zib")
        assert (await chat.status()).state == "stopped", chat.posts
        assert "¤" in (await chat.say("dax paint"))[-1].text
        assert (await chat.status()).id == "R2"

    async with Chat(app, language="xx") as chat:
        await chat.say("run paint wet=jep")
        await chat.press("Nuk")
        assert "¤" in chat.posts[-1].text and "wet=True blue=False" in str(chat.posts), chat.posts
        await chat.say("run paint")
        await chat.say("jep")
        assert "wet=False blue=True" in str(chat.posts), chat.posts


asyncio.run(main())
"""


@pytest.mark.slow
def test_one_new_folder_adds_a_language(tmp_path):
    """The made-up language is English with a ¤ before each message, and six words of its own."""
    shutil.copytree(ROOT / "handrail", tmp_path / "handrail")
    folder = tmp_path / "handrail" / "bot" / "locales" / "xx"
    (folder / "messages").mkdir(parents=True)
    messages = {key: f"¤{text}" for key, text in catalogue("en").items()} | {"button.yes": "Jep", "button.no": "Nuk"}
    lines = [f"{key} = {json.dumps(text, ensure_ascii=False)}" for key, text in messages.items()]
    for name, text in (MADE_UP | {"messages/all": "\n".join(lines)}).items():
        (folder / f"{name}.toml").write_text(text, encoding="utf-8")
    shutil.copy(folder.parent / "en" / "console.toml", folder)

    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-c", CONVERSATION], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
