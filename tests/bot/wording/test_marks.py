import pytest

from handrail.adapters.messages import Button, Card, LocalTime, Mention, Text
from handrail.adapters.shared.spans import spans_of
from handrail.bot.delivery.payloads import unpack
from handrail.bot.wording.catalogue import Words
from handrail.bot.wording.marks import joined, marked, paragraph


@pytest.mark.parametrize("language", ["en", "zh"])
@pytest.mark.parametrize("name", ["I", "a", "提醒", "{who}", "Ann"])
def test_a_name_that_matches_earlier_words_is_marked_where_it_was_put(language, name):
    words = Words(language, 0)
    mention, time = Mention("slack:U1", name), LocalTime(60, name)
    text = paragraph(
        words("remind.too_recent", who=joined("/", [name, marked(mention)]), ago=marked(time), duration=name)
    )
    assert text.text == words("remind.too_recent", who=f"{name}/{name}", ago=name, duration=name)
    shown = "".join(f"<{type(span.mark).__name__}>" if span.mark else span.text for span in spans_of(text))
    assert f"{name}/<Mention>" in shown and shown.count("<LocalTime>") == 1


def test_buttons_are_coloured_by_what_they_do():
    words = Words("zh", 0)
    buttons = [words.command_button(verb, "1") for verb in ("approve", "reject", "stop", "changes")]
    buttons.append(words.button(words("button.cancel"), "reject", 1, "cancel"))
    assert [button.style for button in buttons] == ["positive", "danger", "danger", "plain", "plain"]


def test_a_card_that_the_first_release_queued_still_unpacks():
    payload = """[{"title": "R1", "files": [], "buttons": [{"label": "Stop", "data": "en stop R1"}], "body": [
        {"text": "Ann?", "monospace": false, "is_link": false, "mentions": [{"person": "slack:U1", "label": "Ann"}]}
    ]}]"""
    text = Text("Ann?", mentions=(Mention("slack:U1", "Ann"),))
    assert unpack(payload) == (Card("R1", (text,), (Button("Stop", "en stop R1"),)),)
