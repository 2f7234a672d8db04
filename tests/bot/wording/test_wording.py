import re
from pathlib import Path
from typing import get_args

import pytest

import handrail.bot
from handrail.bot.conversation.registry import COMMANDS
from handrail.bot.wording.catalogue import Words, catalogue
from handrail.bot.wording.layout import bar
from handrail.runtime.agents import turns
from handrail.runtime.budget import LIMITS
from handrail.runtime.errors import _REFUSALS
from handrail.runtime.values.shapes import Kind
from handrail.storage.records.events import EventKind
from handrail.storage.records.reviews import ReviewState
from handrail.storage.records.runs import Cause, State
from handrail.storage.tables import access


def test_every_message_that_the_code_can_ask_for_exists():
    source = "".join(path.read_text() for path in Path(handrail.bot.__file__).parent.rglob("*.py"))
    sections = {key.partition(".")[0] for key in catalogue("en")}
    literal = {
        key for key in re.findall(r'"([a-z]+\.(?!py"|toml")[a-z_]+)"', source) if key.partition(".")[0] in sections
    }
    literal |= set(re.findall(r'\bwords\("([a-z_.]+)"', source))
    computed = {f"state.{state}" for state in State} | {f"event.{kind}" for kind in EventKind if kind != "review_ended"}
    computed |= {f"review.{state}" for state in ReviewState if state != "open"}
    computed |= {f"refusal.{code}" for code in _REFUSALS}
    computed |= {
        f"{part}.{verb}" for verb, spec in COMMANDS.items() if spec.is_control for part in ("command", "usage")
    }
    computed |= {f"shape.{kind}" for kind in get_args(Kind)}
    computed |= {f"access_change.{kind}" for kind in access.Kind} | {
        f"access.usage_{verb}" for verb in ("grant", "link")
    }
    computed |= {f"access.{key}" for key in re.findall(r' Refused\("([a-z_]+)"', source)}
    worded_by_detail = (Cause.DIVERGED, Cause.BUDGET_SPENT, Cause.MODEL_REFUSED, Cause.ROLLED_BACK)
    computed |= {f"cause.{cause}" for cause in Cause if cause not in worded_by_detail}
    computed |= {f"{part}{budget}" for budget in LIMITS for part in ("spent.", "raised.", "button.more_")}
    computed |= {f"{part}{why}" for why in turns._REFUSALS for part in ("model_refused.", "next.model_")}
    assert len(literal) > 80
    assert (literal | computed) - set(catalogue("en")) == set()


@pytest.mark.parametrize(
    ("seconds", "english", "chinese"),
    [
        (0.2, "1 s", "1 秒"),
        (59.7, "1 min", "1 分钟"),
        (95 * 60, "1 h 35 min", "1 小时 35 分钟"),
        (12 * 60 + 5, "12 min", "12 分钟"),
        (86_400 + 120, "1 d", "1 天"),
    ],
)
def test_durations(seconds, english, chinese):
    assert [Words(language, 0).duration(seconds) for language in ("en", "zh")] == [english, chinese]


def test_a_bar_is_full_only_when_all_is_done():
    assert (bar(999, 1000), bar(1000, 1000), bar(7, 5)) == ("▰" * 9 + "▱", "▰" * 10, "▰" * 10)
