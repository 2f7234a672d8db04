"""Every address can be tapped, and leads where it says."""

import json

import pytest

from handrail.adapters.messages import Button, Card, Field, Form, Incoming, Panel, Place, Row, Text
from handrail.adapters.shared.spans import links_in, with_addresses
from handrail.adapters.slack import home, modals
from handrail.adapters.slack import rendering as slack
from handrail.adapters.telegram import rendering as telegram
from handrail.bot.wording.catalogue import clip
from handrail.bot.wording.spacing import fill_evenly
from tests.adapters.test_rendering import entities_of
from tests.support.fakes import telegram_text

PACKAGE = "https://registry.test/package/@scope/pkg"
SENTENCES = [
    f"See ‹{PACKAGE}›.",
    "‹https://a.test/x?next=/start&a[]=1#_part_›, (‹https://a.test/Mars_(planet)›) or [‹https://a.test/a_b_c›]!",
    "已发布到‹https://a.test/v3›。另见‹https://a.test/7›了解，以及（‹https://a.test/文档/2024年报.pdf›）。",
    "‹https://a.test›然后 ‹https://a.test/wiki/Python语言› ‹https://bücher.test/größe› ‹https://例子.测试/›",
    """{"url": "‹https://a.test/O'Brien›"} url='‹https://a.test/x›', ‹http://10.0.0.1:8080/@ann/›""",
    "‹https://a.test/1›,‹https://a.test/2› 😀‹HTTPS://A.test/@ann_b›😀 @ann_b /stop",
    "https://bank.test@evil.test/ ftp://a.test/x tg://user?id=1 https://a.test/cut_(he… and https://",
]


def slack_links(blocks):
    found = []

    def note(element):
        if element.get("type") == "link":
            assert element["url"] == element["text"]
            found.append(element["url"])

    json.loads(json.dumps(blocks), object_hook=note)
    return found


def on_slack(card):
    return [link for part in slack.split(card) for link in slack_links(slack.blocks(part))]


def on_telegram(card):
    found = []
    for part in telegram.split(card):
        text, entities = telegram.text_and_entities(part)
        sent = {"text": text, "entities": [entity.to_dict() for entity in entities]}
        assert telegram_text.read_message(sent)[2] == []
        found += telegram_text.links_in(sent)
        assert all(link in text for link in telegram_text.links_in(sent))
    return found


@pytest.mark.parametrize("sentence", SENTENCES)
def test_just_the_addresses_are_links_wherever_they_stand(sentence):
    text = sentence.replace("‹", "").replace("›", "")
    expected = [each.partition("›")[0] for each in sentence.split("‹")[1:]]
    markdown = [text, f"- **a** {text}", f"> {text}", f"`{text}`", f"```\n{text}\n```"]
    bodies = [Text(text), Text(f"a\n{text}\nb", monospace=True), *(Text(each, is_markdown=True) for each in markdown)]
    for card in [Card(text), *(Card(body=(body,)) for body in bodies)]:
        assert on_slack(card) == on_telegram(card) == expected, card


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("[https://bank.test](https://evil.test)", ["https://evil.test"]),
        ("[`https://bank.test`](https://evil.test)", ["https://evil.test"]),
        ("[bank](https://bank.test@evil.test) [Ann](tg://user?id=1)", []),
        (f"**{PACKAGE}** _https://a.test/x_ https://a.test/a\\_b", [PACKAGE, "https://a.test/x", "https://a.test/a_b"]),
        ("a|b\n-|-\n1|[x](https://a.test)", ["https://a.test"]),
    ],
)
def test_markdown_links_only_to_what_it_shows(source, expected):
    card = Card(body=(Text(source, is_markdown=True),))
    assert on_slack(card) == on_telegram(card) == expected


def test_telegram_breaks_a_block_only_at_a_link_and_cannot_link_a_local_host():
    card = Card(body=(Text(f"one\ntwo\nGET {PACKAGE} 404\nthree", monospace=True),))
    assert entities_of(card) == [
        ("pre", "one\ntwo"),
        ("code", "GET "),
        ("url", PACKAGE),
        ("code", " 404"),
        ("pre", "three"),
    ]
    local = Card(body=(Text("http://localhost:80/a http://localhost/@ann a.test/@ann …ample.test/x"),))
    assert [text for _, text in entities_of(local)] == ["http://localhost/@ann", "a.test/@ann", "ample.test/x"]
    assert on_slack(local) == ["http://localhost:80/a", "http://localhost/@ann"]


@pytest.mark.parametrize("monospace", [False, True])
def test_splitting_keeps_each_address_whole_or_links_no_part_of_it(monospace):
    addresses = [f"{PACKAGE}/{number}" for number in range(130)]
    card = Card(body=(Text("、".join(addresses), monospace),))
    assert on_slack(card) == on_telegram(card) == addresses
    too_long = Card(body=(Text("word " * 500 + f"https://a.test/{'x' * 3600}?to=https://b.test/", monospace),))
    assert on_slack(too_long) == on_telegram(too_long) == []


def test_shortening_and_spacing_never_make_another_address():
    address = "https://a.test/wiki/Mars_(planet).html?名=Python语言"
    for limit in range(2, len(address)):
        assert links_in(with_addresses(clip(address, limit))) == []
    for template in ("已发布到{url}。", "{url}无法访问", "见{url}{more}", "“{url}”已完成"):
        assert links_in(with_addresses(fill_evenly(template, {"url": address, "more": "详情"}))) == [address]


def test_a_home_and_a_modal_have_links_too():
    rows = (Row(Text(f"Check {PACKAGE}"), Button("Details", "go")),) * 60
    blocks = home.view([Panel("Runs", rows)])["blocks"]
    assert len(blocks) == 100 and slack_links(blocks) == [PACKAGE] * 39
    field = Field(name="a", label="Version", hint="Listed at https://a.test/tags")
    form = Form(title="T", body=(Text(PACKAGE),), fields=(field,), submit_label="Go", cancel_label="No", data="d")
    opener = Incoming(id="1", place=Place("slack:D1"), sender="slack:U1", private=True)
    assert slack_links(modals.view(opener, form)) == [PACKAGE, "https://a.test/tags"]
