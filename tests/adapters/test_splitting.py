import random

import pytest

from handrail.adapters.messages import Attachment, Button, Card, Text
from handrail.adapters.shared.splitting import clip, split_card, utf16_length
from tests.adapters.rigs import card

LIMIT = 1000


def pieces(text, measure=utf16_length):
    return [piece.text for part in split_card(card(text), limit=LIMIT, measure=measure) for piece in part.body]


def test_a_card_that_fits_is_unchanged():
    whole = Card("Title", (Text("one"), Text("  two", monospace=True)), (Button("Go", "go"),))
    assert split_card(whole, limit=LIMIT, measure=utf16_length) == [whole]


@pytest.mark.parametrize("unit", ["a line of words\n", "word ", "一句话。", "👩🏽‍💻", "e\u0301\u0323"])
def test_cuts_fall_between_lines_words_or_whole_characters(unit):
    cut = pieces(unit * 1000)
    assert len(cut) > 1
    assert "".join(cut) == unit * 1000
    assert {piece.replace(unit, "") for piece in cut} == {""}


def test_a_paragraph_that_fits_the_next_part_is_not_cut():
    parts = split_card(card("a " * 200, "b " * 300), limit=LIMIT, measure=utf16_length)
    assert parts == [card("a " * 200), card("b " * 300)]


def test_a_title_keeps_the_start_of_a_long_body():
    first, *rest = split_card(card("word " * 1000, title="Title"), limit=LIMIT, measure=utf16_length)
    assert (first.title, bool(first.body), {part.title for part in rest}) == ("Title", True, {""})


def test_files_alone_need_no_text_part():
    only_a_file = Card(files=(Attachment("a.txt", b"a"),))
    assert split_card(only_a_file, limit=LIMIT, measure=utf16_length) == [only_a_file]


def test_random_cards_lose_nothing_and_leave_room_for_a_label():
    chance = random.Random(1)
    units = ["a", " ", "\n", "😀", "中", "\u200d", "x" * 300, " " * 900]
    for _ in range(200):
        title, *body = ("".join(chance.choices(units, k=chance.choice([0, 2, 30]))) for _ in range(5))
        parts = split_card(card(*body, title=title), limit=LIMIT, measure=utf16_length)
        texts = ["\n\n".join(filter(None, [part.title, *(piece.text for piece in part.body)])) for part in parts]
        assert "".join("".join(texts).split()) == "".join("".join([title, *body]).split())
        assert max(utf16_length(text + "\n\n" + "😀" * 100) for text in texts) <= LIMIT


@pytest.mark.parametrize("unit", ["😀", "x", "a\n" + "b" * 900])
def test_the_work_is_linear_in_the_size(unit):
    def characters_measured(size):
        lengths = []
        pieces(unit * (size // len(unit)), lambda text: lengths.append(len(text)) or utf16_length(text))
        return sum(lengths)

    assert characters_measured(400_000) < 11 * characters_measured(40_000)


def test_clip_counts_its_own_ellipsis():
    assert [clip("😀😀😀", limit) for limit in (6, 5, 4)] == ["😀😀😀", "😀😀…", "😀…"]
