"""A person's home as the app's Home tab."""

from collections.abc import Sequence

from handrail.adapters.errors import Refused
from handrail.adapters.messages import Card, Panel, Row
from handrail.adapters.shared.spans import links_in, spans_of
from handrail.adapters.slack import rendering
from handrail.adapters.slack.rendering import MOST_BLOCKS_IN_A_VIEW, Block

HEADER_LIMIT = 150
SECTION_LIMIT = 3000


def view(panels: Sequence[Panel]) -> Block:
    blocks: list[Block] = []
    spare = MOST_BLOCKS_IN_A_VIEW - sum(1 + len(panel.rows) for panel in panels)
    for panel in panels:
        heading = {"type": "header", "text": rendering.plain_text(panel.title, HEADER_LIMIT)}
        blocks.append(heading if panel.title else {"type": "divider"})
        for row in panel.rows:
            blocks += (shown := _row(row, has_room=spare > 0))
            spare -= len(shown) - 1
    if len(blocks) > MOST_BLOCKS_IN_A_VIEW:
        raise Refused(f"Slack cannot show a home of more than {MOST_BLOCKS_IN_A_VIEW} rows and headings.")
    return {"type": "home", "blocks": blocks}


def _row(row: Row, *, has_room: bool) -> list[Block]:
    """Only plain text can have a button beside it, and it has no links. So a row with a link has its button below."""
    if row.button is None:
        return rendering.blocks(Card(body=(row.text,)))
    if has_room and links_in(spans_of(row.text)):
        return rendering.blocks(Card(body=(row.text,), buttons=(row.button,)))
    text = rendering.plain_text(row.text.text, SECTION_LIMIT)
    return [{"type": "section", "text": text, "accessory": rendering.button(row.button, 0)}]
