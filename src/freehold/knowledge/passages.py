"""Split a document's text into passages, and read a Markdown note's properties and links."""

import re
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field

from semantic_text_splitter import MarkdownSplitter

from freehold import front_matter
from freehold.errors import Invalid
from freehold.knowledge import pages
from freehold.search.index import Passage
from freehold.store.text import paired

PASSAGE_BYTES = 1800

# Code comes first, since brackets in it are no link.
_WIKI_LINK = re.compile(
    r"(?P<code>^[ \t]*```(?s:.*?)(?:^[ \t]*```|\Z)|`[^`\n]{1,500}`)"
    r"|!?\[\[(?P<note>[^\[\]|#^\n]{0,200})(?P<part>[^\[\]|\n]{0,200})"
    r"(?:\|(?P<words>[^\[\]\n]{1,200}))?\]\]",
    re.MULTILINE,
)
_MAX_LINKS, _MAX_VALUES = 500, 200
_SPLIT_AT_ONCE = 200_000


@dataclass(frozen=True)
class Content:
    title: str
    text: str
    #: Aliases and tags, which are searched like the title.
    names: list[str] = field(default_factory=list)
    links: list[str] = field(default_factory=list)
    #: The kind of its file, such as "pdf", and what of it could not be read.
    kind: str | None = None
    omissions: list[str] = field(default_factory=list)
    #: "page" or "slide", if the reader found any.
    page_unit: str | None = None
    #: Whether the file reader added marker lines, such as `[Page 2]`, to the text.
    has_markers: bool = False
    #: The document's date, for sources that give it only along with the text.
    modified_at: int | None = None

    @property
    def page_starts(self) -> pages.Starts:
        starts = pages.starts_in(self.text, has_markers=self.has_markers)
        return starts if self.page_unit or pages.count(starts) > 1 else []

    def passages(self) -> list[Passage]:
        heading, text = " ".join([self.title, *self.names])[:300], self.text
        # In a script of wide characters, fewer of them fill the embedder's window.
        splitter = MarkdownSplitter(PASSAGE_BYTES * len(text) // max(1, len(text.encode())) or 1)
        found = []
        for start, stop in pages.text_spans(text, has_markers=self.has_markers):
            while start < stop:
                end = min(start + _SPLIT_AT_ONCE, stop)
                if end < stop:  # Cut after a whole line, if there is one.
                    end = text.rfind("\n", start, end) + 1 or end
                chunks = splitter.chunk_indices(text[start:end])
                found += [Passage(part, start + at, heading) for at, part in chunks]
                start = end
        # Computing the terms here keeps that work out of the transaction that stores them.
        return [passage for passage in found if passage.terms]


def note_of(title: str, text: str) -> Content:
    """Read a Markdown note. Properties become lines of text, and wiki-links become their words."""
    properties: dict[str, list[str]] = {}
    block, body = front_matter.split(text)
    with suppress(Invalid):
        if block and (loaded := front_matter.load_as_text(block)) is not None:
            for name, value in loaded.items():
                properties[paired(name).lower()] = [*map(paired, _texts_in(value))]
            lines = [f"{key}: {', '.join(texts)}\n" for key, texts in properties.items() if texts]
            text = "".join(lines)[:20_000] + body
    links = dict.fromkeys((link["note"] or "").strip() for link in _WIKI_LINK.finditer(text))
    return Content(
        next(iter(properties.get("title", ())), title),
        _WIKI_LINK.sub(_link_text, text),
        [*properties.get("aliases", ()), *properties.get("tags", ())],
        [*filter(None, links)][:_MAX_LINKS],
    )


def _texts_in(value: object) -> list[str]:
    """Return a YAML value's strings. YAML aliases can make it endless, so the walk is bounded."""
    found, queue = [], deque([value])
    for _ in range(_MAX_VALUES):
        match queue.popleft() if queue else None:
            case None:
                break
            case str(text) if text:
                found.append(text[:2000])
            case list(inner):
                queue.extend(inner[:_MAX_VALUES])
            case dict(inner):
                queue.extend(part for pair in inner.items() for part in pair)
    return found


def _link_text(link: re.Match[str]) -> str:
    if link["code"]:
        return link["code"]
    target = " ".join(filter(None, [link["note"], link["part"].lstrip("#^")]))
    return f"{link['words']} ({target})" if link["words"] else target
