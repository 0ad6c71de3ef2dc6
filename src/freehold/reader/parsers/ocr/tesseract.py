"""Use the system's Tesseract to read lines in the scripts that RapidOCR's model lacks."""

import io
import os
import subprocess
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from PIL import Image, ImageOps

from .languages import PACKS_BY_SCRIPT, installed_packs, packs_for

_LINE_HEIGHT = 40
_ONE_LINE, _RAW_LINE = "7", "13"
_MAX_GUESSES = 10
_DIRECTION_MARKS = dict.fromkeys((0x200E, 0x200F))


class Recognition(NamedTuple):
    text: str
    #: How sure the engine is, from 0 to 1.
    score: float


def choices(languages: Sequence[str]) -> Iterator[list[str]]:
    """Yield the packs to try: first the household's, and then one for each other script."""
    have = installed_packs()
    latin = ["eng"] if "eng" in have else []
    own = [pack for pack in packs_for(languages) if pack in have]
    scripts = [[pack for pack in script.values() if pack in have] for script in PACKS_BY_SCRIPT]
    yield ["+".join([*mine, *latin]) for one in scripts if (mine := [p for p in one if p in own])]
    others = [one[0] for one in scripts if one and not set(one) & set(own)]
    yield ["+".join([pack, *latin]) for pack in others[:_MAX_GUESSES]]


def read(lines: Sequence[Image.Image], packs: str) -> list[Recognition]:
    readings = _run(lines, packs, _ONE_LINE)
    # Tesseract sometimes finds no line in such a picture, and reads it when told not to look.
    if missed := [at for at, reading in enumerate(readings) if not reading.text]:
        again = _run([lines[at] for at in missed], packs, _RAW_LINE)
        for at, reading in zip(missed, again, strict=True):
            readings[at] = reading
    return readings


def _run(lines: Sequence[Image.Image], packs: str, mode: str) -> list[Recognition]:
    """Run Tesseract on the lines, as the pages of one file so that it starts only once."""
    first, *rest = map(_prepared, lines)
    first.save(pages := io.BytesIO(), "TIFF", save_all=True, append_images=rest, dpi=(300, 300))
    table = subprocess.run(
        ["tesseract", "-", "-", "-l", packs, "--psm", mode, "-c", "tessedit_create_tsv=1"],
        input=pages.getvalue(),
        capture_output=True,
        env={"PATH": os.environ.get("PATH", os.defpath), "OMP_THREAD_LIMIT": "1"},
    )
    words: list[list[Recognition]] = [[] for _ in lines]
    for row in table.stdout.decode(errors="replace").split("\n")[1:]:
        cells = row.split("\t")
        if len(cells) == 12 and (text := cells[11].translate(_DIRECTION_MARKS).strip()):
            words[int(cells[1]) - 1].append(Recognition(text, float(cells[10]) / 100))
    return [_joined(line, packs) for line in words]


def _prepared(line: Image.Image) -> Image.Image:
    width = max(1, round(line.width * _LINE_HEIGHT / line.height))
    grey = ImageOps.autocontrast(line.convert("L").resize((width, _LINE_HEIGHT)))
    if sum(grey.histogram()[:128]) > width * _LINE_HEIGHT / 2:
        grey = ImageOps.invert(grey)
    return ImageOps.expand(grey, 8, 255)


def _joined(words: Sequence[Recognition], packs: str) -> Recognition:
    if not words:
        return Recognition("", 0)
    # These scripts have no spaces between words, and Tesseract gives each syllable as one.
    space = "" if packs.startswith(("tha", "lao", "khm", "mya")) else " "
    score = fmean([word.score for word in words], [len(word.text) for word in words])
    return Recognition(space.join(word.text for word in words), score)
