"""Questions about a run are told from chatter, steering and new work."""

import pytest

from handrail.bot.intents import Classifier, Intent, Reading


@pytest.mark.parametrize(
    "text",
    ["any news?", "现在到哪了", "現在到哪了？", "is it stuck?", "how is the install doing?", "/status", "R42 好了吗"],
)
def test_an_everyday_progress_question_is_sure(classifier: Classifier, text: str) -> None:
    assert classifier.read(text) == Reading(Intent.STATUS, sure=True)


@pytest.mark.parametrize("text", ["history", "what happened last time?", "上次做了什么", "歷史紀錄"])
def test_an_everyday_history_question_is_sure(classifier: Classifier, text: str) -> None:
    assert classifier.read(text) == Reading(Intent.HISTORY, sure=True)


@pytest.mark.parametrize(
    "text", ["lunch anyone?", "how are you?", "where is Bob?", "is dinner done yet?", "小王到哪了", "吃饭了吗", "🙂"]
)
def test_chatter_is_never_a_sure_question(classifier: Classifier, text: str) -> None:
    reading = classifier.read(text)
    assert reading.intent is Intent.OTHER or not reading.sure


@pytest.mark.parametrize(
    "text",
    [
        *("Don't stop, just tell me when it's done", "use the EU list instead", "write a status report", "先不要停"),
        *("blue", "42", "yes", "thanks", "", " \n\t"),
    ],
)
def test_steering_answers_and_new_work_are_other(classifier: Classifier, text: str) -> None:
    assert classifier.read(text).intent is Intent.OTHER


@pytest.mark.parametrize("unit", ["stop ", "please ", "停", "a", "?", "\x00", "\ud800", "ﷺ", "@", "R1", "is it done? "])
def test_a_huge_or_odd_message_is_a_guess(classifier: Classifier, unit: str) -> None:
    assert not classifier.read(unit * 8000).sure


@pytest.mark.parametrize(
    ("intent", "text"),
    [
        (Intent.STATUS, "個備份搞掂咗未呀"),
        (Intent.STATUS, "is the migraiton finsihed"),
        (Intent.STATUS, "sorry, I was on a train all morning and my phone was flat, so did that export ever finish"),
        (Intent.STOP, "the prices in that sheet turned out to be last year's, kill it, I'll send new ones"),
        (Intent.OTHER, 'the banner should say "is it done yet?"'),
    ],
)
def test_dialect_typos_rambling_and_quotations(classifier: Classifier, intent: Intent, text: str) -> None:
    assert classifier.read(text).intent is intent
