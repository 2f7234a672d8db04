"""Cards as terminal text."""

from rich.text import Text

from handrail.adapters.messages import Card
from handrail.adapters.shared.plain_text import printable

_BUTTON_COLOURS = {"plain": "cyan", "positive": "green", "danger": "red"}


def render(card: Card) -> Text:
    body = Text("\n\n".join(printable(paragraph.text) for paragraph in card.body))
    buttons = Text("  ").join(
        Text(f"[#{number} {printable(button.label)}]", style=_BUTTON_COLOURS[button.style])
        for number, button in enumerate(card.buttons, 1)
    )
    lines = [Text(printable(card.title), style="bold"), body, buttons]
    return Text("\n").join(line for line in lines if line)


def one_line(card: Card) -> str:
    lines = [*card.title.splitlines(), *(line for paragraph in card.body for line in paragraph.text.splitlines())]
    return printable(" · ".join(filter(None, lines)))
