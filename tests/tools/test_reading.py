import io
import re

import pytest

from freehold.models import tokens
from freehold.search.relevance import words_in_common
from freehold.tools.content.reading import TextPager

FILLER = "The tenant keeps the rooms tidy and reports any damage without delay.\n\n"


def reading(text, room=200):
    return TextPager(io.BytesIO(text.encode()), room)


@pytest.mark.parametrize(
    "text", ["short line\n" * 500, "añ日本語🏠" * 900, "a\n" + "b" * 5000 + "\nc"]
)
def test_the_parts_fit_the_room_and_join_up(text):
    parts, offset = [], 0
    while offset is not None:
        shown = reading(text).show(offset)
        part, *more = re.split(r"\n\[\d+ more bytes: continue with offset=(\d+)\]$", shown)
        parts.append(part)
        offset = int(more[0]) if more else None
    assert "".join(parts) == text
    assert max(map(tokens.estimate, parts)) <= 200


@pytest.mark.parametrize("end", ["\n\n", " "])
def test_find_gives_the_start_and_the_passage_that_matches(end):
    text = f"Lease\n\n{FILLER * 90}Notice\n\nIt is three months.\n\n{FILLER * 90}"
    shown = reading(text.replace("\n\n", end), 400).show(find="How long is my notice period?")
    assert re.match(r"Lease.*\[…\].*It is three months.*\[These are the start", shown, re.DOTALL)
    assert tokens.estimate(shown) < 460


def test_an_unfinished_search_does_not_say_that_the_file_lacks_the_words():
    start = TextPager(io.BytesIO(FILLER.encode()), 200, unfinished="2 of 90 pages so far")
    assert "in the part that was searched. Searched: only 2 of 90" in start.show(find="zebra")


def test_words_in_common_are_counted_in_any_language():
    query = "Wo sind die Rechnungen für die Kinder?"
    assert words_in_common("Die Rechnung für das Kind ist in der Mappe.", query) == 2
    assert words_in_common("Wo die Äpfel für die Torte sind, weiß er.", query) == 0


def test_find_says_when_nothing_matches():
    assert "[None of those words are in it. " in reading(FILLER * 50).show(find="zebra")
