import re
import subprocess
import sys

import pytest

from handrail.adapters import registry


@pytest.mark.parametrize("name", registry.MODULES)
def test_a_platform_agrees_with_its_own_name_examples_and_settings(name):
    platform = registry.platforms()[name]
    person, chat = (f"{name}:{each.example}" for each in (platform.person_id, platform.chat_id))
    assert platform.name == name
    assert (registry.person_id(person), registry.chat_id(chat), registry.chat_id(person)) == (person, chat, person)
    assert {prompt.key for prompt in platform.init_prompts} <= set(platform.settings.model_fields)


@pytest.mark.parametrize(
    ("typed", "complaint"),
    [
        (1001, 'Write "telegram:1001"'),
        ("telegram:-5", 'is not an id such as "telegram:1001" or "slack:U01AB"'),
        ("alice", "is not an id"),
        ("irc:alice", "is not an id"),
    ],
)
def test_what_is_not_a_persons_id_is_refused_with_the_fix(typed, complaint):
    with pytest.raises(ValueError, match=re.escape(complaint)):
        registry.person_id(typed)


def test_only_telegrams_polling_needs_a_single_listener():
    def is_single(name, **values):
        platform = registry.platforms()[name]
        return platform.single_listener(platform.settings(**values))

    assert is_single("telegram", token="1:a")
    assert not is_single("telegram", token="1:a", webhook_url="https://example.com/hook")
    assert not is_single("slack", bot_token="xoxb-1", app_token="xapp-1")


def test_describing_the_platforms_imports_no_adapter():
    program = "import sys; from handrail.adapters import registry; registry.platforms(); print(*sys.modules)"
    imported = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    adapters = {f"handrail.adapters.{name}.adapter" for name in registry.MODULES}
    assert imported & {*adapters, "aiohttp", "slack_sdk", "telegram"} == set()
