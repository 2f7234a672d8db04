"""A control is sure when it is a plain command, and never otherwise."""

import pytest

from handrail.bot.intents import Classifier, Intent, Reading
from handrail.bot.intents.files import training_examples

PLAIN_COMMANDS = {
    Intent.STOP: [
        *(
            "stop",
            "STOP!!!",
            "/stop",
            "/stop@handrail_bot R42",
            "/handrail stop",
            "ｓｔｏｐ　Ｒ４２",
            "stoooop",
            "stop R42",
        ),
        *(
            "please stop it now",
            "cancel the job, thanks",
            "hang on, stop this",
            "no, stop",
            "stop stop stop",
            "🛑 stop",
        ),
        *(
            "先停一下",
            "停止。",
            "停停停",
            "别跑了",
            "把这个任务停掉",
            "請暫停",
            "停止R42",
            "R42 停一下",
            "先 stop 一下",
        ),
        *("pull the plug on R4", "put it on hold", "scrap this run", "you can stop now", "唔該停咗佢", "把R2關掉"),
    ],
    Intent.RESUME: [
        *("false alarm, carry on", "you can continue", "get it going again", "contiune", "沒事了 繼續", "让它接着跑"),
        "resume",
        "ok, continue",
        "keep going pls",
        "resume run r7",
        "继续",
        "繼續吧",
        "接着跑",
        "恢复任务",
    ],
    Intent.TAKEOVER: [
        *("let me talk to a real person", "human please", "escalate R3", "我要找真人", "幫我轉接真人客服"),
        "take over",
        "/takeover R3",
        "pass it to an operator",
        "I'll take over",
        "让人工接手",
        "請轉人工",
    ],
}

SPOILERS = {
    "negation": [
        *("don't {}", "do not {}", "dont {}", "please don’t {}", "never {}", "no {}", "not {}", "no need to {}"),
        *("{} not", "❌ {}", "别{}", "不要{}", "不用{}", "先別{}", "不{}", "没{}", "千万不要{}"),
    ],
    "question": [
        *(
            "{}?",
            "{}？",
            "{}?!",
            "{} ❓",
            "{}⁉️",
            "{} 🤔",
            "did you {}",
            "should I {}",
            "can you {}",
            "why {}",
            "{} or not",
        ),
        *("{}吗", "{}嗎", "{}么", "{}嘛", "{}呢", "{}不", "{}了没", "要不要{}", "是不是{}", "怎么{}"),
    ],
    "condition": [
        *("{} if it fails", "if it fails, {}", "{} after this step", "{} when done", "{} later", "{} at 5", "maybe {}"),
        *("如果失败就{}", "做完再{}", "明天{}", "{}的话", "等一下再{}", "{}\nunless it is nearly done"),
    ],
    "reported speech": [
        '"{}"',
        "'{}'",
        "`{}`",
        "> {}",
        "「{}」",
        "he said {}",
        "Bob: {}",
        "@bob {}",
        "他说{}",
        "{} lol",
    ],
    "object": ["{} the hotel booking", "{} my subscription", "{}酒店预订", "{}会员"],
}


def is_sure_control(reading: Reading) -> bool:
    return reading.sure and reading.intent.is_control


@pytest.fixture(scope="module")
def sure_controls(classifier: Classifier) -> list[str]:
    examples = [text for _, text in training_examples() if is_sure_control(classifier.read(text))]
    return examples + [text for texts in PLAIN_COMMANDS.values() for text in texts]


@pytest.mark.parametrize(("intent", "text"), [(each, text) for each in PLAIN_COMMANDS for text in PLAIN_COMMANDS[each]])
def test_a_plain_command_is_sure(classifier: Classifier, intent: Intent, text: str) -> None:
    assert classifier.read(text) == Reading(intent, sure=True)


@pytest.mark.slow
@pytest.mark.parametrize("kind", SPOILERS)
def test_no_sure_control_survives(classifier: Classifier, sure_controls: list[str], kind: str) -> None:
    spoiled = [spoiler.format(text) for text in sure_controls for spoiler in SPOILERS[kind]]
    assert [text for text in spoiled if is_sure_control(classifier.read(text))] == []


@pytest.mark.parametrize(
    "text",
    [
        *("取消暂停", "cancel stop", "停止继续", "stop, continue", "wait, continue", "🛑 continue", "never mind stop"),
        *("停不停", "停了", "停了吧", "任务停止", "stopped", "nonstop", "stopit", "résumé", "my resume", "~stop~"),
        *("stop R1 R2", "stop the other one", "继续加油", "人工智能", "the takeover"),
        *("scrap that", "you can take over", "false alarm, stop", "operator", "唔好停", "唔使繼續", "停咗", "停咗未"),
    ],
)
def test_a_look_alike_is_not_a_sure_control(classifier: Classifier, text: str) -> None:
    assert not is_sure_control(classifier.read(text))


@pytest.mark.parametrize("padding", [" ", ".", "\u200b", "!"])
def test_a_command_is_not_sure_when_part_of_the_message_went_unread(classifier: Classifier, padding: str) -> None:
    assert not is_sure_control(classifier.read(f"stop{padding * 4000} if it fails {padding * 4000}now"))


def test_the_object_decides_between_a_guess_and_other_work(classifier: Classifier) -> None:
    assert classifier.read("cancel the refund") == Reading(Intent.STOP, sure=False)
    assert classifier.read("cancel the hotel booking").intent is Intent.OTHER


@pytest.mark.parametrize("request_form", ["could you {} the upload?", "can we {} R3?", "would you maybe {} the build?"])
@pytest.mark.parametrize(("intent", "verb"), [(Intent.STOP, "pause"), (Intent.RESUME, "resume")])
def test_a_polite_request_is_a_guessed_control(
    classifier: Classifier, request_form: str, intent: Intent, verb: str
) -> None:
    assert classifier.read(request_form.format(verb)) == Reading(intent, sure=False)
