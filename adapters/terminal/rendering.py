"""Cards as terminal text."""

from dataclasses import dataclass

from rich.text import Text

from handrail.adapters import messages
from handrail.adapters.messages import Card
from handrail.adapters.shared.markdown.paragraphs import formatted
from handrail.adapters.shared.spans import Formatted
from handrail.text import printable

_STYLES = {"bold": "bold", "italic": "italic", "strike": "strike", "code": "yellow"}
_BUTTON_COLOURS = {"plain": "cyan", "positive": "green", "danger": "red"}


@dataclass(frozen=True)
class Side:
    """Whose messages these are, where one terminal shows both a guest's chat and the staff's."""

    heading: str = ""
    guest: str = ""
    """The guest's chat. It is empty for the staff's side."""
    edited: str = ""
    """The heading of a guest's message that has been edited."""


def on_side(text: Text, side: Side) -> Text:
    """A guest's messages have a bar down their left, so that the sides differ without colour too."""
    if not side.heading:
        return text
    if not side.guest:
        return Text.assemble((f"── {side.heading} ──", "blue"), "\n", text)
    lines = [Text(side.heading, style="bold magenta"), *text.split(allow_blank=True)]
    return Text("\n").join(Text.assemble(("┃ " if line else "┃", "magenta"), line) for line in lines)


def render(card: Card) -> Text:
    body = Text("\n\n").join(map(_paragraph, formatted(card.body)))
    buttons = Text("  ").join(
        Text(f"[#{number} {printable(button.label)}]", style=_BUTTON_COLOURS[button.style])
        for number, button in enumerate(card.buttons, 1)
    )
    lines = [Text(printable(card.title), style="bold"), body, buttons]
    return Text("\n").join(line for line in lines if line)


def one_line(card: Card) -> str:
    texts = [card.title, *(paragraph.text for paragraph in formatted(card.body))]
    return printable(" · ".join(line for text in texts for line in text.splitlines() if line))


def _paragraph(paragraph: messages.Text) -> Text:
    if not isinstance(paragraph, Formatted):
        return Text(printable(paragraph.text))
    if paragraph.monospace:
        return Text(printable(paragraph.text), style=_STYLES["code"])
    text = Text.assemble(
        *((printable(span.text), " ".join(_STYLES[style] for style in sorted(span.styles))) for span in paragraph.spans)
    )
    if paragraph.is_quotation:
        return Text("\n").join(Text("│ ") + line for line in text.split(allow_blank=True))
    return text
