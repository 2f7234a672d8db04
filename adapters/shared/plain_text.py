"""Cards as plain text."""

from handrail.adapters.messages import Card
from handrail.text import printable


def plain(card: Card) -> str:
    """Return the card's title and body, without its buttons."""
    return printable("\n".join(filter(None, [card.title, "\n\n".join(paragraph.text for paragraph in card.body)])))
