"""A person's home as the app's Home tab."""

from collections.abc import Sequence

from handrail.adapters.errors import Refused
from handrail.adapters.messages import Card, Panel, Row
from handrail.adapters.slack import rendering
from handrail.adapters.slack.rendering import MOST_BLOCKS_IN_A_VIEW, Block

HEADER_LIMIT = 150
SECTION_LIMIT = 3000


def view(panels: Sequence[Panel]) -> Block:
    blocks = [block for panel in panels for block in _panel(panel)]
    if len(blocks) > MOST_BLOCKS_IN_A_VIEW:
        raise Refused(f"Slack cannot show a home of more than {MOST_BLOCKS_IN_A_VIEW} rows and headings.")
    return {"type": "home", "blocks": blocks}


def _panel(panel: Panel) -> list[Block]:
    heading = {"type": "header", "text": rendering.plain_text(panel.title, HEADER_LIMIT)}
    return [heading if panel.title else {"type": "divider"}, *(block for row in panel.rows for block in _row(row))]


def _row(row: Row) -> list[Block]:
    """Rich text cannot have a button beside it, so such a row is plain text."""
    if row.button is None:
        return rendering.blocks(Card(body=(row.text,)))
    text = rendering.plain_text(row.text.text, SECTION_LIMIT)
    return [{"type": "section", "text": text, "accessory": rendering.button(row.button, 0)}]
