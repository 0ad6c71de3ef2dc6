"""Assemble the words of a PDF's page from PDFium's characters."""

import ctypes
import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import groupby, pairwise
from typing import Any

from pypdfium2 import raw

from ..pagetext.bidi import FROM_RIGHT
from ..pagetext.words import SOFT_HYPHEN, Box, Word, around, lines_of, rotate_xy
from . import strikes
from .graphics import Graphics

#: PDFium gives a hyphen at the end of a line as U+0002, and no line end after it.
_TOKEN = re.compile("[^\\s\x02]+\x02?|\x02")
#: The dots that lead from an entry to its page or price are a gap between two cells.
_LEADER = re.compile(r"(?:\. ?){5,}|…{3,}")
_UNMAPPED = re.compile("[\x00-\x1f\x7f-\x9f\ue000-\uf8ff\ufffd-\uffff]")
_LATIN_WORD, _VOWEL = re.compile("[A-Za-z]{4,}"), re.compile("[aeiouy]", re.I)
#: Matches the characters that mask a card or account number, or that fill a field.
_MASK = re.compile(r"([Xx#])\1+|([!-~])\2{3,}")
_MAX_HYPHENS = 100
_PLAIN = re.compile(r"[(\"]?(?:[A-Z]?[a-z'-]+|\d[\d.,]*)[).,:;?!\"]*")
_RAISED = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
_SPELLINGS = str.maketrans(
    {"\x02": "-", "\xad": "-"}
    | {chr(code): unicodedata.normalize("NFKC", chr(code)) for code in range(0xFB00, 0xFB07)}
    # The Symbol and Wingdings fonts keep their bullets and checkboxes at private code points.
    | dict.fromkeys("\uf0b7\uf0a7\uf0d8\uf076", "•")
    | dict.fromkeys("\uf0a8\uf06f\uf071\uf072", "☐")
    | dict.fromkeys("\uf0fd\uf0fe\uf078", "☒")
    | {"\uf0fc": "✓", "\uf0fb": "✗"}
    | dict.fromkeys("\u200b\u200e\u200f\u202a\u202b\u202c\ufeff", "")
)


class PageText:
    def __init__(self, page: Any, graphics: Graphics) -> None:
        self._textpage = page.get_textpage()
        self._raw = self._textpage.raw
        self._matrix, self._rect = raw.FS_MATRIX(), raw.FS_RECTF()
        self._x, self._y = ctypes.c_double(), ctypes.c_double()
        count = self._textpage.count_chars()
        self._text: str = self._textpage.get_text_range()
        if len(self._text) != count or not self._text.isascii():
            codes = (raw.FPDFText_GetUnicode(self._raw, at) for at in range(count))
            self._text = "".join(chr(min(code, 0x10FFFF)) for code in codes)
        self._text = _LEADER.sub(lambda dots: " " * len(dots[0]), self._text)
        drawn = self._by_glyph() if FROM_RIGHT.search(self._text) else self._by_token()
        self.words = [word for word in map(self._spelled, drawn) if word.text]
        # Some fonts call every hyphen soft, even one in the middle of a line.
        if "\x02" in self._text and not re.search(f"{SOFT_HYPHEN}\\S", self._text):
            self._find_soft_hyphens(page, graphics.texts)
        if _is_nonsense(" ".join(word.text for word in self.words)):
            self.words = [replace(word, is_garbled=True) for word in self.words]
        strikes.mark(self.words, graphics.strokes, self._letters)

    def is_invisible(self, word: Word) -> bool:
        """Return whether a word is invisible, as the text that a scanner adds to a picture is."""
        drawn = raw.FPDFText_GetTextObject(self._raw, word.order)
        mode = raw.FPDFTextObj_GetTextRenderMode(drawn)
        return bool(mode == raw.FPDF_TEXTRENDERMODE_INVISIBLE)

    def _letters(self, word: Word) -> list[Box]:
        """Return each letter's box. If the word was respelled, its width is shared out evenly."""
        start, count = word.order or 0, len(word.text)
        if self._text.startswith(word.text, start):
            return [self._glyph(at).box for at in range(start, start + count)]
        edges = [word.box.left + word.box.width * at / count for at in range(count + 1)]
        return [word.box._replace(left=left, right=right) for left, right in pairwise(edges)]

    def _find_soft_hyphens(self, page: Any, texts: Sequence[Any]) -> None:
        """Mark soft hyphens. PDFium reports one only if no text follows, so the rest is hidden."""
        ends = {
            word.order + len(word.text) - 1: word
            for word in self.words
            if word.text[-1] == "-" and word.order is not None
        }
        for drawn in texts:
            raw.FPDFPageObj_SetIsActive(drawn, False)
        for at in [at for at in ends if self._text.startswith("\x02", at)][:_MAX_HYPHENS]:
            drawn = raw.FPDFText_GetTextObject(self._raw, at)
            raw.FPDFPageObj_SetIsActive(drawn, True)
            with closing(page.get_textpage()) as alone:
                if raw.FPDFText_GetUnicode(alone, alone.count_chars() - 1) == ord(SOFT_HYPHEN):
                    ends[at].text = ends[at].text[:-1] + SOFT_HYPHEN
            raw.FPDFPageObj_SetIsActive(drawn, False)
        for drawn in texts:
            raw.FPDFPageObj_SetIsActive(drawn, True)

    def _by_token(self) -> list[Word]:
        words: list[Word] = []
        for token in _TOKEN.finditer(self._text):
            for word in self._words_at(*token.span()):
                last = words[-1] if words else None
                if last and _follows(word, last, 0.07) and self._is_subscript_edge(word):
                    _extend(last, word)
                    continue
                # A line of a crooked scan drifts, and must still be one line.
                if last and _follows(word, last, 1.5):
                    drift = last.box.bottom - word.box.bottom
                    left, top, right, bottom = word.box
                    word.box = Box(left, top + drift, right, bottom + drift)
                words.append(word)
        return words

    def _is_subscript_edge(self, word: Word) -> bool:
        """Return whether the space before a word is one that PDFium added at a subscript."""
        at = (word.order or 0) - 1
        if at < 1 or raw.FPDFText_IsGenerated(self._raw, at) != 1:
            return False
        before = self._glyph(at - 1 - (self._text[at] == "\n"))
        return abs(before.box.height - word.box.height) > 0.15 * word.box.height

    def _words_at(self, start: int, end: int) -> list[Word]:
        """Return the words in a range. Most can be placed by their two ends, which is faster."""
        first, text = self._glyph(start), self._text[start:end]
        if end - start == 1:
            return [first]
        last = self._glyph(end - 1)
        box, size = around((first.box, last.box)), first.box.height
        is_level = abs(first.box.bottom - last.box.bottom) < 0.1 * size
        is_straight = is_level and first.box.left <= last.box.left
        hides_power = text[-2].isdigit() and not text[-1].isalnum()
        if is_straight and box.width < 1.1 * size * len(text) and not hides_power:
            return [Word(text, box, first.angle, start)]
        if box.width < 1.3 * size and box.height > 1.5 * size and text[0] >= "\u3000":
            # Chinese or Japanese that runs down the page.
            return [Word(text, box.rotated(90), (first.angle + 90) % 360, start)]
        words = [first]
        for glyph in map(self._glyph, range(start + 1, end)):
            if _follows(glyph, words[-1], 0.8):
                _extend(words[-1], glyph)
            else:
                words.append(glyph)
        return words

    def _by_glyph(self) -> Iterator[Word]:
        """Build words from positions, since PDFium's order is unreliable if directions mix."""
        glyphs = sorted(self._clusters(), key=lambda glyph: glyph.angle)
        for _, group in groupby(glyphs, lambda glyph: glyph.angle):
            for line in lines_of(group):
                words: list[Word] = []
                is_parted = True
                for glyph in sorted(line, key=lambda glyph: glyph.box.centre):
                    if glyph.text.isspace():
                        is_parted = True
                    elif is_parted or not _continues(glyph, words[-1]):
                        words.append(glyph)
                        is_parted = False
                    else:
                        _extend(words[-1], glyph)
                yield from words

    def _clusters(self) -> list[Word]:
        """Return the glyphs, with a ligature's letters as one, and each mark on its letter."""
        glyphs: list[Word] = []
        marks = []
        for at, character in enumerate(self._text):
            if character.isspace() and raw.FPDFText_IsGenerated(self._raw, at):
                continue
            glyph = self._glyph(at)
            if unicodedata.combining(character):
                marks.append((len(glyphs), glyph))
            elif glyphs and glyphs[-1].box == glyph.box:
                glyphs[-1].text += character
            else:
                glyphs.append(glyph)
        for glyph in glyphs:
            glyph.text = _ligature(glyph.text)
        for at, mark in marks:
            near = [one for one in glyphs[max(at - 2, 0) : at + 2] if not one.text.isspace()]
            if near:
                base = min(near, key=lambda one: math.dist(one.box.centre, mark.box.centre))
                is_reversed = FROM_RIGHT.match(base.text)
                base.text = mark.text + base.text if is_reversed else base.text + mark.text
        return glyphs

    def _glyph(self, at: int) -> Word:
        matrix, rect = self._matrix, self._rect
        raw.FPDFText_GetMatrix(self._raw, at, matrix)
        raw.FPDFText_GetLooseCharBox(self._raw, at, rect)
        raw.FPDFText_GetCharOrigin(self._raw, at, self._x, self._y)
        size = raw.FPDFText_GetFontSize(self._raw, at)
        angle = math.degrees(math.atan2(-matrix.b * size, matrix.a * size))
        step = 90 if abs((angle + 45) % 90 - 45) < 5 else 1
        angle = round(angle / step) * step % 360
        size = abs(size) * math.hypot(matrix.c, matrix.d)
        box = Box(rect.left, -rect.top, rect.right, -rect.bottom).rotated(angle)
        # Fonts state their heights so differently that the baseline is the better guide.
        if not 0.2 * box.height < size < 5 * box.height:
            size = max(box.height, size if not box.height else 0, 1)
        _, baseline = rotate_xy(self._x.value, -self._y.value, angle)
        box = Box(box.left, baseline - 0.8 * size, box.right, baseline + 0.2 * size)
        return Word(self._text[at], box, angle, at)

    def _spelled(self, word: Word) -> Word:
        text = word.text
        if not (text.isascii() and text.isprintable()):
            # PDFium may give a rare character as the two halves that UTF-16 has for it.
            halves = text.translate(_SPELLINGS).encode("utf-16", "surrogatepass")
            text = halves.decode("utf-16", "replace")
        word.text, unmapped = _UNMAPPED.subn("\ufffd", text)
        # Without a table of characters PDFium takes the codes for letters, as they often are.
        is_guessed = raw.FPDFText_HasUnicodeMapError(self._raw, word.order) == 1
        is_misread = unmapped > len(text) / 3 or (is_guessed and not _PLAIN.fullmatch(text))
        word.is_garbled = len(text) > 2 and is_misread
        if unmapped == len(text) < 3:
            word.text = "•" if text else ""
        return word


def _follows(word: Word, last: Word, reach: float) -> bool:
    size = last.box.height
    return (
        word.angle == last.angle
        and -size < word.box.left - last.box.right < reach * size
        and abs(word.box.bottom - last.box.bottom) < 0.6 * min(size, 1.5 * word.box.height)
    )


def _continues(glyph: Word, word: Word) -> bool:
    """Return whether a glyph continues a word. A change of direction always ends the word."""
    pair = word.text[-1] + glyph.text[0]
    is_turn = pair.isalpha() and len(FROM_RIGHT.findall(pair)) == 1
    return not is_turn and _follows(glyph, word, 0.17)


def _extend(word: Word, glyph: Word) -> None:
    """Add a glyph. A raised digit stays raised, or 10² would become 102."""
    size = word.box.height
    is_raised = glyph.box.bottom < word.box.bottom - 0.25 * size
    is_superscript = is_raised and glyph.box.height < 0.9 * size
    word.text += glyph.text.translate(_RAISED) if is_superscript else glyph.text
    base = glyph.box if glyph.box.height > 1.1 * size else word.box
    word.box = Box(word.box.left, base.top, max(word.box.right, glyph.box.right), base.bottom)


def _ligature(letters: str) -> str:
    """Return a glyph's letters from left to right.

    PDFium reverses them when the font names each one, and not when it names a presentation form.
    """
    if "\ufb1d" <= letters[0] <= "\ufefc":
        return unicodedata.normalize("NFKC", letters)[::-1]
    if re.fullmatch("\u0644[\u0622\u0623\u0625\u0627]|\u0627?\u0644\u0644\u0647", letters):
        return letters[::-1]
    return letters


def _is_nonsense(text: str) -> bool:
    """Detect a font with a wrong character map, which gives no vowels or mostly symbols."""
    text = _MASK.sub(" ", text)
    # A statement may repeat one abbreviation in every row.
    words = set(_LATIN_WORD.findall(text))
    if len(words) >= 8 and sum(not _VOWEL.search(word) for word in words) > 0.4 * len(words):
        return True
    marks = re.sub(r"[-\s._=*•|+\u0300-\u1fff\u2010-\u27bf]", "", text)
    return len(marks) >= 40 and sum(map(str.isalnum, marks)) < 0.5 * len(marks)
