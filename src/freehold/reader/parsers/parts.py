"""What a parser is given, and what it yields."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass


def needs_extra(name: str) -> str:
    return f"needs the extra {name}. Start Freehold with scripts/run, which installs it"


class Unreadable(Exception):
    """A file cannot be read. The message follows "It cannot be read:", and starts with "it"."""


@dataclass(frozen=True)
class Page:
    """The start of a page or a slide. The first one has the number 1."""

    number: int
    of: int
    unit: str = "Page"


@dataclass(frozen=True)
class Omission:
    """Something that could not be read, such as "a chart on slide 3"."""

    what: str


@dataclass(frozen=True)
class Recording:
    """Speech, which Freehold transcribes outside the sandbox."""

    name: str
    content: bytes


#: A string is Markdown, and ends with a line end.
Part = str | Page | Omission | Recording


@dataclass(frozen=True)
class ParseJob:
    #: The file's name, and the kind that its content has, such as "docx".
    name: str
    kind: str
    #: The household's languages, as tags such as "de" or "pt-BR".
    languages: Sequence[str]
    #: Reads a file that is inside this one, by its name and content. It raises only at a limit.
    read_inner: Callable[[str, bytes], Iterator[Part]]
