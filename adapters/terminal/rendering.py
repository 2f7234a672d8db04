"""Cards as terminal text."""

from rich.text import Text

from handrail.adapters.messages import Card
from handrail.adapters.shared.plain_text import printable


def render(card: Card) -> Text:
    body = Text("\n\n".join(printable(paragraph.text) for paragraph in card.body))
    buttons = "  ".join(f"[#{number} {printable(button.label)}]" for number, button in enumerate(card.buttons, 1))
    lines = [Text(printable(card.title), style="bold"), body, Text(buttons, style="cyan")]
    return Text("\n").join(line for line in lines if line)


def one_line(card: Card) -> str:
    lines = [*card.title.splitlines(), *(line for paragraph in card.body for line in paragraph.text.splitlines())]
    return printable(" · ".join(filter(None, lines)))
