"""Seeded searches. For a longer one: PROPERTY_EXAMPLES=5000 PROPERTY_SEED=7 pytest tests/system/fuzz --timeout 0"""

import os

from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

EXAMPLES = int(os.environ.get("PROPERTY_EXAMPLES", 30))
SEED = int(os.environ.get("PROPERTY_SEED", 1))

AWKWARD = [*" \n\t\r\0\x1b\x85\xa0\u3000\u200b\u200d\u202e\ufeff\u0301\"'`“”「」\\=＝,，;:?？.。-_@/<>&²٣ßİﷺ中😀"]


def for_all(*strategies, **named):
    def decorate(test):
        how = settings(max_examples=EXAMPLES, deadline=None, database=None, suppress_health_check=list(HealthCheck))
        return seed(SEED)(how(given(*strategies, **named)(test)))

    return decorate


def made_of(*pieces, most=8):
    """Characters drawn at random would hardly ever spell anything that a parser looks for."""
    piece = st.sampled_from(pieces)
    return st.lists(
        st.one_of(piece, piece.map(str), st.sampled_from(AWKWARD), st.characters(codec="utf-8")), max_size=most
    ).map("".join)


def full_width(text):
    return "".join(chr(ord(each) + 0xFEE0) if "!" <= each <= "~" else each for each in text)
