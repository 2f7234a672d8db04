"""CommonMark with tables and strikethrough, adjusted for what models write and for what a chat may safely show."""

import re
import unicodedata

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline, emphasis, strikethrough

from handrail.adapters.shared.addresses import LONGEST, address_at

MAX_NESTING = 16
"""The parser silently drops whatever is nested deeper."""
ADDRESS = "address"
"""The type of the token for a web address that stands in the text by itself."""

_SCHEME = re.compile(r"(?<![A-Za-z])https?$", re.IGNORECASE)
_PYTHON_NAME = re.compile(r"__(?:init|main|name|file|all|pycache)__|__[a-z]{1,20}__(?=\(|\.py)")


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        """Every target is shown, so none needs hiding. Slack's own <address|label> is to stay as it was written."""
        return "%7C" not in url


def _address(state: StateInline, silent: bool) -> bool:
    """Take a bare address whole, so that an underscore in it is not read as emphasis."""
    if silent or state.linkLevel or state.src[state.pos] != ":":
        return False
    scheme = _SCHEME.search(state.pending[-6:])
    if not scheme:
        return False
    start = max(state.pos - len(scheme[0]), 0)
    before, rest = state.src[start - 1 : start], state.src[start : min(state.posMax, start + LONGEST + 1)]
    # A model may escape an underscore. The stand-in for that is as long, so that positions stay the same.
    end = start + len(address_at(before + rest.replace("\\_", "%_"), len(before)))
    if end <= state.pos:
        return False
    state.pending = state.pending[: -len(scheme[0])]
    state.push(ADDRESS, "", 0).content = state.src[start:end].replace("\\_", "_")
    state.pos = end
    return True


def _python_name(state: StateInline, silent: bool) -> bool:
    """CommonMark would show __init__.py as init.py."""
    if not (found := _PYTHON_NAME.match(state.src, state.pos, state.posMax)):
        return False
    state.pending += "" if silent else found[0]
    state.pos = found.end()
    return True


def _delimiters(state: StateInline, silent: bool) -> bool:
    """CommonMark wants a space beside `**注意：**`, which Chinese never has. And it reads 2*3*4 as emphasis."""
    start, known = state.pos, len(state.delimiters)
    if not (emphasis.tokenize(state, silent) or strikethrough.tokenize(state, silent)):
        return False
    before = state.src[start - 1] if start else " "
    after = state.src[state.pos] if state.pos < state.posMax else " "
    run, neighbours = state.src[start : state.pos], before + after
    for delimiter in state.delimiters[known:]:
        if run[0] != "_" and any(unicodedata.east_asian_width(each) in "WF" for each in neighbours):
            delimiter.open, delimiter.close = not after.isspace(), not before.isspace()
        elif run[0] == "*" and (neighbours.isdecimal() or (len(run) == 1 and neighbours.isalnum())):
            delimiter.open = delimiter.close = False
    return True


# With no references, a line that defines one is shown, and a long address cannot be repeated for a few characters.
PARSER = _Parser("commonmark", {"html": False, "maxNesting": MAX_NESTING})
PARSER.enable(["table", "strikethrough"]).disable("reference")
PARSER.inline.ruler.before("strikethrough", "python_name", _python_name)
PARSER.inline.ruler.before("strikethrough", "delimiters", _delimiters)
PARSER.inline.ruler.after("text", ADDRESS, _address)
