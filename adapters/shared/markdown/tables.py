"""A table, laid out for a phone: in columns if it is narrow, and otherwise as one record for each row."""

from collections.abc import Sequence

from rich.cells import cell_len

from handrail.adapters.shared.markdown.inline import emboldened, text_of
from handrail.adapters.shared.spans import Span, links_in

PHONE_WIDTH = 34
"""About as many characters as a line of code shows on a phone."""

Row = Sequence[Sequence[Span]]

_GAP = "  "


def in_columns(rows: Sequence[Row], to_the_right: Sequence[bool]) -> str:
    """Return the table as text for a monospace font, or "" if that would be too wide or would lose its links."""
    if any(links_in(cell) for row in rows for cell in row):
        return ""
    texts = [[text_of(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*texts, strict=True)]
    if sum(widths) + len(_GAP) * (len(widths) - 1) > PHONE_WIDTH:
        return ""
    texts.insert(1, ["-" * width for width in widths])
    return "\n".join(_GAP.join(map(_padded, row, widths, to_the_right)).rstrip() for row in texts)


def as_records(rows: Sequence[Row]) -> list[Span]:
    """Each cell is a line that begins with its column's heading. The first line of each row is bold."""
    headings, spans = rows[0], list[Span]()
    for row in rows[1:]:
        for column, (heading, cell) in enumerate(zip(headings, row, strict=True)):
            line = [*heading, Span(": " if heading else ""), *(cell or [Span("–")])]
            spans += [Span("\n"), *line] if column else [Span("\n\n"), *emboldened(line)]
    return spans[1:] or [span for heading in headings for span in (Span("\n"), *emboldened(heading))][1:]


def _padded(text: str, width: int, to_the_right: bool) -> str:
    padding = " " * (width - cell_len(text))
    return padding + text if to_the_right else text + padding
