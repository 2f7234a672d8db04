import pytest

from handrail.bot.web.console.tables import blocks

WIDE = "x" * 40
ROW = f"| {WIDE} | a\\|b |"


@pytest.mark.parametrize(
    ("text", "has_headings"),
    [
        (f"| item | note |\n|---|:-:|\n{ROW}", True),
        (f"lines: | item | note |\n    |---|---|\n    {ROW}", True),
        (f"+--+--+\n| item | note |\n+==+==+\n{ROW}\n+--+--+", True),
        (f"{ROW}\n{ROW}", False),
        (f"| item | note |\n|---|---|\n{ROW} extra |", False),
        (f"```\n| item | note |\n|---|---|\n{ROW}\n```", False),
    ],
)
def test_a_cell_gets_a_heading_only_where_there_is_no_doubt(text, has_headings):
    cells = [(heading, cell.strip()) for block in blocks(text) for row in block.rows for heading, cell in row.cells]
    assert cells == [("item", WIDE), ("note", "a\\|b")] * has_headings
