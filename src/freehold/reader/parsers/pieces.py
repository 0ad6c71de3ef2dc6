"""What a format's reader yields, and how its pictures and embedded files become parts."""

import io
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain

from .markdown import ListLine, labelled
from .parts import Omission, Page, ParseJob, Part

#: A document with fewer letters than this, and a few more for each picture, may be a pasted scan.
_MIN_LETTERS, _CAPTION_LETTERS = 150, 20
#: A smaller picture is taken for a logo or an icon.
_MIN_REPORTED_PIXELS, _MIN_SCAN_PIXELS = 90_000, 30_000
_MIN_DRAWING_BYTES = 5_000
_RASTERS = ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP")


@dataclass(frozen=True)
class Picture:
    content: bytes

    @cached_property
    def pixels(self) -> int:
        """The picture's area, or 0 for a drawing such as an EMF file, which OCR cannot read."""
        from PIL import Image

        try:
            with Image.open(io.BytesIO(self.content), formats=_RASTERS) as image:
                return image.width * image.height
        except (OSError, ValueError, Image.DecompressionBombError):
            return 0

    @property
    def is_large(self) -> bool:
        if self.pixels:
            return self.pixels >= _MIN_REPORTED_PIXELS
        return len(self.content) >= _MIN_DRAWING_BYTES


@dataclass(frozen=True)
class EmbeddedFile:
    name: str
    content: bytes


#: A string is a block of Markdown, such as a paragraph or a table, without a line end.
Piece = str | Page | Omission | Picture | EmbeddedFile


@dataclass
class Inset:
    """A picture, chart or object: its text in the line, and the pieces that follow the block."""

    text: str = ""
    pieces: list[Piece] = field(default_factory=list)


def picture(description: str | None, content: bytes | None) -> Inset:
    text = labelled("Picture", description or "") or "[Picture]"
    return Inset(f" {text} ", [Picture(content)] if content else [])


def omitted(what: str) -> Inset:
    return Inset(pieces=[Omission(what)])


def parts_from(pieces: Iterable[Piece], job: ParseJob) -> Iterator[Part]:
    rest = iter(pieces)
    start, is_scan = _start_of(rest)
    seen: set[int] = set()
    slide, unread = 0, []
    for piece in _spaced(chain(start, rest)):
        match piece:
            case Picture() if hash(piece) in seen:
                pass
            case Picture():
                seen.add(hash(piece))
                if is_scan and piece.pixels >= _MIN_SCAN_PIXELS:
                    yield from job.read_inner(f"picture {len(seen)}", piece.content)
                elif piece.is_large:
                    unread.append(slide)
            case EmbeddedFile():
                yield from job.read_inner(piece.name, piece.content)
            case Page():
                slide = piece.number
                yield piece
            case Omission():
                yield Omission(f"on slide {slide}, {piece.what}") if slide else piece
            case _:
                yield piece
    if unread:
        what = "what a picture shows" if len(unread) == 1 else f"what {len(unread)} pictures show"
        slides = [str(number) for number in dict.fromkeys(unread) if number]
        noun = "slides" if len(slides) > 1 else "slide"
        where = f", on {noun} {', '.join(slides)}" if slides else ""
        yield Omission(what + where)


def _spaced(pieces: Iterable[Piece]) -> Iterator[Piece]:
    """End each block with a blank line. A list gets only one, after its last item."""
    indent: int | None = None
    for piece in filter(None, pieces):
        if isinstance(piece, ListLine):
            # A list that resumes at a deeper level would be taken for code if it began indented.
            own = len(piece) - len(piece.lstrip())
            indent = own if indent is None else min(indent, own)
            yield f"{piece[indent:]}\n"
            continue
        if indent is not None:
            indent = None
            yield "\n"
        yield f"{piece}\n\n" if isinstance(piece, str) else piece


def _start_of(pieces: Iterator[Piece]) -> tuple[list[Piece], bool]:
    """Take pieces until there is enough text to tell that the document is not just pictures."""
    start, letters, pictures = [], 0, 0
    for piece in pieces:
        start.append(piece)
        if isinstance(piece, Picture):
            pictures += 1
        elif isinstance(piece, str) and not piece.startswith(("[Picture", "[Header]", "[Footer]")):
            letters += sum(map(str.isalnum, piece))
        if letters > _MIN_LETTERS + _CAPTION_LETTERS * pictures:
            return start, False
    return start, True
