"""A model's Markdown, as each platform shows it."""

import pytest

from handrail.adapters.messages import Button, Card, Text
from handrail.adapters.shared.markdown.paragraphs import formatted
from handrail.adapters.shared.spans import Address, spans_of
from handrail.adapters.slack import rendering as slack
from handrail.adapters.telegram import rendering as telegram
from handrail.adapters.terminal import rendering as terminal
from tests.adapters.test_rendering import entities_of

ANSWER = """\
## Refunds
**Two** are *late*, ~~one~~ and `R2`.

3. first
4. second
   - inner

> Said so.

```sql
select 1
```"""


def written(source):
    return Card(body=(Text(source, is_markdown=True),))


def shown(source):
    """The text, with each styled span and each link in brackets."""

    def described(span):
        looks = sorted(span.styles) + ["link"] * isinstance(span.mark, Address)
        return f"‹{' '.join(looks)}:{span.text}›" if looks else span.text

    return "\n\n".join("".join(map(described, spans_of(each))) for each in formatted(written(source).body))


async def test_an_answer_reads_the_same_everywhere(rig):
    [post] = await rig.send(written(ANSWER))
    words = "Refunds Two are late, one and R2. 3. first 4. second • inner Said so. select 1"
    assert (" ".join(post.text.replace("│", "").split()), post.pings) == (words, [])


def test_each_platform_gets_its_own_formatting():
    assert entities_of(written(ANSWER)) == [
        ("bold", "Refunds"),
        ("bold", "Two"),
        ("italic", "late"),
        ("strikethrough", "one"),
        ("code", "R2"),
        ("blockquote", "Said so."),
        ("pre", "select 1"),
    ]
    _, line, numbered, inner, quotation, code = (
        each for block in slack.blocks(written(ANSWER)) for each in block["elements"]
    )
    assert [name for each in line["elements"] for name in each.get("style", ())] == ["bold", "italic", "strike", "code"]
    assert (numbered["style"], numbered["offset"], inner["style"], inner["indent"]) == ("ordered", 2, "bullet", 1)
    assert (quotation["type"], code["type"]) == ("rich_text_quote", "rich_text_preformatted")
    text = terminal.render(written(ANSWER))
    assert [text.plain[span.start : span.end] for span in text.spans if span.style == "bold"] == ["Refunds", "Two"]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("**注意：**这很重要", "‹bold:注意：›这很重要"),
        ("请看**“退款”**一栏，~~旧的。~~新的", "请看‹bold:“退款”›一栏，‹strike:旧的。›新的"),
        ("**Note:**中文", "‹bold:Note:›中文"),
        ("[bank](https://evil.test)", "bank (‹link:https://evil.test›)"),
        ("[https://bank.test](https://evil.test)", "https://bank.test (‹link:https://evil.test›)"),
        ("[a\u202e](https://bаnk.test)", "a (‹link:https://xn--bnk-6cd.test›)"),
        ("[Ann](tg://user?id=1) [x](javascript:go)", "Ann (tg://user?id=1) x (javascript:go)"),
        ("![a cat](https://a.test/c.png)", "‹link:https://a.test/c.png›"),
        ("<https://a.test> [https://a.test](https://a.test)", "‹link:https://a.test› ‹link:https://a.test›"),
        ("见https://a.test/_b_/c了解 (https://a.test).", "见‹link:https://a.test/_b_/c›了解 (‹link:https://a.test›)."),
        ("<https://a.test|bank>", "<‹link:https://a.test›|bank>"),
        ("1. a\n1. b\n\n\ntext\n\n2024. c\n1999. d", "1. a\n2. b\n\ntext\n\n2024. c\n1999. d"),
        ("| 名 | n |\n|---|--:|\n| 退款 | 12 |", "名     n\n----  --\n退款  12"),
        (
            "Order|What became of it\n-|-\n1001|It was paid in full on Friday, by card\n1002|",
            "‹bold:Order: 1001›\nWhat became of it: It was paid in full on Friday, by card\n\n"
            "‹bold:Order: 1002›\nWhat became of it: –",
        ),
    ],
)
def test_how_it_is_shown(source, expected):
    assert shown(source) == expected


@pytest.mark.parametrize(
    "source",
    [
        "<!channel> <@U1> <#C1|general> <b>bold</b> <!-- hidden -->",
        "2*3*4, 2**10 and 3**2, snake_case_name and __init__.py",
        "[1]: somewhere",
        "a|b\n-|-\none|two|three",
        "#",
        "> " * 40 + "deep",
        "[" * 5000 + "**a**",
        "*a* " * 4000,
        "| " + "heading " * 100 + "| b |\n|-|-|\n" + "|x|y|\n" * 200,
    ],
    ids=lambda source: source[:20],
)
def test_what_is_not_markdown_or_would_be_lost_or_costly_is_shown_as_written(source):
    assert shown(source) == source


async def test_formatting_cannot_assemble_a_mention(platform):
    [post] = await platform.send(written("@**everyone** /*stop* &lt;!channel&gt; <**@U1**> https://a.test/@ann"))
    assert (post.text, post.pings) == ("@everyone /stop <!channel> <@U1> https://a.test/@ann", [])


@pytest.mark.parametrize("rendering", [slack, telegram])
def test_code_that_is_cut_stays_code(rendering):
    code = "\n".join(f"x{number} = a * b * c  # **" for number in range(400))
    parts = rendering.split(Card(body=written(f"```python\n{code}\n```").body, buttons=(Button("Go", "go"),)))
    pieces = [piece for part in parts for piece in part.body]
    assert len(parts) > 1 and [bool(part.buttons) for part in parts].index(True) == len(parts) - 1
    assert all(piece.monospace for piece in pieces) and "".join(piece.text for piece in pieces) == code


def test_a_heading_stays_with_what_it_heads():
    parts = slack.split(written("".join(f"## Part {number}\n{'word ' * 400}\n" for number in range(3))))
    assert [[piece.text[:6] for piece in part.body] for part in parts] == [[f"Part {n}", "word w"] for n in range(3)]


def test_more_formatting_than_telegram_allows_in_a_message_takes_more_messages():
    parts = telegram.split(written("\n".join(f"- **item {number}** is `done`" for number in range(120))))
    assert max(len(entities_of(part)) for part in parts) <= 100
    bold = [text for part in parts for kind, text in entities_of(part) if kind == "bold"]
    assert bold == [f"item {number}" for number in range(120)]
