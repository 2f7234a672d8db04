import html
import io
import json
import re

from hypothesis import assume, example
from hypothesis import strategies as st
from rich.console import Console

from handrail.adapters.messages import Button, Card, LocalTime, Mention, Place, Press, Text
from handrail.adapters.shared.markdown.paragraphs import formatted
from handrail.adapters.shared.splitting import LABEL_LENGTH, utf16_length
from handrail.adapters.slack import inbound
from handrail.adapters.slack import rendering as slack
from handrail.adapters.telegram import rendering as telegram
from handrail.adapters.terminal import rendering as terminal
from handrail.adapters.terminal.adapter import TerminalAdapter
from handrail.bot.wording.catalogue import Words
from handrail.bot.wording.content import changes, content_text
from handrail.bot.wording.layout import task_text
from handrail.bot.wording.marks import joined, marked, paragraph
from handrail.text import scrub
from tests.adapters.test_rendering import entities_of
from tests.support.fakes import slack_blocks, telegram_text
from tests.system.fuzz.searching import for_all, made_of

WORDS = Words("en", 0)
LIVE = ["<!channel>", "<@U1>", "@here", "@ann_b ", "/stop", "/stop@a_bot", "&lt;", "&amp;", "*b*", "[red]", "```"]
LIVE += ["https://a.test/@ann_b", "http://localhost/@ann_b"]

short = made_of(*LIVE, "\ud83d", "\x1b[2J", "word ", "👩🏽‍💻", most=6)
long = st.builds(lambda unit, count, end: unit * count + end, short, st.sampled_from([1, 1, 60, 101, 700]), short)
bodies = st.builds(
    lambda texts, count: tuple(texts * count)[:60],
    st.lists(st.builds(Text, long, st.booleans()), max_size=3),
    st.sampled_from([1, 1, 1, 20]),
)
buttons = st.builds(
    lambda label, count: tuple(Button(f"{n}.{label}", f"b{n}") for n in range(count)),
    long,
    st.sampled_from([0, 1, 4, 26]),
)
cards = st.builds(Card, long, bodies, buttons)
MARKUP = [
    "*",
    "**",
    "_",
    "~~",
    "`",
    "\n",
    "\n\n",
    "\n- ",
    "\n  1. ",
    "\n> ",
    "\n# ",
    "|",
    "\n-|-\n",
    "\\",
    "：",
    "@",
    "/",
]
LINKS = ["[", "![", "](https://a.test/@b)", "](tg://user?id=1)", "<https://a.test|b>", "https://a.test/", "&#27;"]
markdown = st.builds(
    lambda unit, count: unit * count,
    made_of(*LIVE, *MARKUP, *LINKS, " word ", most=14),
    st.sampled_from([1, 1, 3, 150]),
)


def ink(*texts):
    return "".join("".join(texts).split())


def ink_of(card):
    return ink(card.title, *(paragraph.text for paragraph in card.body))


def on_slack(part):
    notification = slack.notification(part)
    assert len(notification.encode()) <= 4000 and not set(notification) & set("<>")
    text, buttons, pings = slack_blocks.read_message({"text": notification, "blocks": slack.blocks(part)})
    assert utf16_length(html.escape(text, quote=False)) <= 4000
    return text, buttons, pings


def on_telegram(part):
    (text, entities), keyboard = telegram.text_and_entities(part), telegram.keyboard(part)
    sent = {"text": text, "entities": [entity.to_dict() for entity in entities]}
    return telegram_text.read_message(sent | {"reply_markup": keyboard.to_dict() if keyboard else {}})


def check_posted(card, parts, shown):
    texts, buttons, pings = zip(*map(shown, parts), strict=True)
    assert not any(pings)
    assert ink(*texts) == (scrub(ink_of(card)) or ("" if card.buttons and shown is on_slack else "…"))
    assert [list(each.values()) for each in buttons] == [[]] * len(parts[1:]) + [[each.data for each in card.buttons]]
    # A possible repeat is labelled after it has been split.
    shown(Card(parts[0].title, (Text("😀" * LABEL_LENGTH), *parts[0].body)))


@for_all(cards)
def test_slack_gets_the_whole_card_within_its_limits_and_inert(card):
    check_posted(card, slack.split(card), on_slack)


@for_all(cards)
def test_telegram_gets_the_whole_card_within_its_limits_and_inert(card):
    check_posted(card, telegram.split(card), on_telegram)


@for_all(st.lists(st.tuples(long, short.map("{}n".format), st.booleans()), max_size=4))
def test_whatever_people_are_called_exactly_they_are_notified(named):
    for platform, rendering in (("slack", slack), ("telegram", telegram)):
        people = [f"{platform}:{number}" for number, (_, _, is_a_person) in enumerate(named) if is_a_person]
        marks = [
            Mention(f"{platform}:{number}", label) if is_a_person else LocalTime(60, label)
            for number, (_, label, is_a_person) in enumerate(named)
        ]
        pieces = (piece for (words, _, _), mark in zip(named, marks, strict=True) for piece in (words, marked(mark)))
        text = paragraph(joined("", pieces))
        parts = rendering.split(Card(body=(text,)))
        if rendering is slack:
            pings = [ping for part in parts for ping in slack_blocks.read_message({"blocks": slack.blocks(part)})[2]]
            markup = [each for part in parts for each in re.findall("<[^>]*>?", slack.notification(part))]
            assert set(markup) <= {f"<@{person.partition(':')[2]}>" for person in people}
        else:
            pings = [ping for part in parts for ping in on_telegram(part)[2]]
        assert pings == people


@for_all(markdown)
@example("a|b\n-|-\nword|word|word")
@example("> " * 30 + "word")
def test_markdown_loses_no_word_mentions_nobody_and_links_only_to_what_it_shows(source):
    card = Card(body=(Text(source, is_markdown=True),))
    whole = ink_of(Card(body=tuple(formatted(card.body))))
    # The one word after an opening fence names a language, and an image is only its address.
    assert whole.count("word") >= source.count("word") or re.search(r"```|~~~|!\[", source)
    for rendering, shown in ((slack, on_slack), (telegram, on_telegram)):
        parts = rendering.split(card)
        texts, _, pings = zip(*map(shown, parts), strict=True)
        assert not any(pings) and ink(*texts) == (scrub(whole) or "…")
    for part in slack.split(card):
        json.loads(json.dumps(slack.blocks(part)), object_hook=check_link)
    for part in telegram.split(card):
        for (_, covered), entity in zip(entities_of(part), telegram.text_and_entities(part)[1], strict=True):
            assert entity.url in (None, covered) and not entity.user
    assert not re.search("[\0-\x08\x0b-\x1f\x7f-\x9f]", terminal.render(card).plain)


def check_link(element):
    assert element.get("type") != "link" or (element["url"] == element["text"] and element["url"].startswith("http"))


@for_all(short.map("a{}z".format))
@example("a &lt; b & c")
def test_a_buttons_label_is_literal(label):
    assume(utf16_length(html.escape(label)) <= 64)  # or it is clipped
    for shown in (on_slack, on_telegram):
        assert list(shown(Card("Pick", buttons=(Button(label, "go"),)))[1]) == [scrub(label)]


@for_all(st.builds(Card, short, st.lists(st.builds(Text, short), max_size=3).map(tuple)))
@example(Card("two\nlines"))
def test_the_terminal_shows_the_whole_card_and_no_control_character(card):
    console = Console(file=io.StringIO(), width=20, color_system=None)
    console.print(terminal.render(card), soft_wrap=True)
    unsafe = "[\0-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]"
    shown, line = console.file.getvalue(), terminal.one_line(card)
    assert not re.search(unsafe, shown + line) and "\n" not in line
    assert ink(shown).replace("�", "") == re.sub(f"{unsafe}|�", "", ink_of(card))


@for_all(short)
def test_what_slack_escapes_arrives_as_typed(text):
    text = re.sub("`{3,}", "``", text)  # A block of code is put on lines of its own.
    event = {"type": "message", "user": "U1", "channel": "D1", "ts": "1.0", "text": html.escape(f"a{text}z", False)}
    message = inbound.parse({"type": "event_callback", "event": event}, inbound.Identity("U0", "B0", "T0", ""))
    assert (message.text, message.mentions, message.for_others) == (scrub(f"a{text}z").replace("\xa0", " "), (), False)


@for_all(made_of("```", "\n", "| a | b |", "+--+", "word", most=12), st.sampled_from([1, 1, 2000]))
def test_a_tasks_text_is_all_in_the_card_or_all_in_its_file(unit, count):
    body, files = task_text(WORDS, unit * count, "said.txt")
    assert files[0].content.decode() == unit * count if files else ink_of(Card(body=body)) == ink(unit * count)


@for_all(st.dictionaries(st.sampled_from("abc"), made_of("\nb: 1", "\u2028", "x"), min_size=1))
def test_no_value_under_review_passes_for_a_field(content):
    lines = content_text(WORDS, content).splitlines()
    assert [line[0] for line in lines if not line.startswith("    ")] == list(content)


def test_a_long_key_is_shown_whole_and_not_once_for_each_item():
    key = "k" * 5000 + "end"
    before, after = {key: [0] * 1000}, {key: [0] * 999 + [1]}
    text = content_text(WORDS, before)
    assert key in text and len(text) < 10 * len(json.dumps(before))
    assert re.search(r"0\] → .*1\]$", changes(WORDS, before, after)[0])


async def test_the_terminal_can_press_its_tenth_button(tmp_path):
    async def lines():
        yield "#10"

    async def accept(incoming):
        heard.append(incoming)

    heard, adapter = [], TerminalAdapter("terminal:you", lines(), Console(file=io.StringIO()), tmp_path, print)
    await adapter.send(Place("terminal:you"), Card(buttons=tuple(Button("Go", f"b{n}") for n in range(1, 11))), key="k")
    await adapter.listen(accept)
    assert isinstance(heard[0], Press) and heard[0].data == "b10"
