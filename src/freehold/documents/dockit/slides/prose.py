"""Parse Markdown text into paragraphs of styled spans."""

import re
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple, Self
from urllib.parse import unquote

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

# As a reference, the source `[1]: example.org` would not be shown.
_MARKDOWN = MarkdownIt("commonmark", {"html": False}).disable("reference")
_BREAK = re.compile(r"<br\s*/?>", re.I)
_OPERATOR = re.compile(r"(?<=\d)\*\*?(?=\d)")
_BEFORE_SIGNS = (
    # "- > 50% agree", "- - 3 degrees", "- # of users"
    re.compile(r"^\s*(?:[-*+•]|\d+[.)]) +(?=[>+-] ?[$€£]?\d|# [a-z])"),
    # "2024. A good year", "- 10."
    re.compile(r"^\s*(?:(?:[-*+•] +)?\d{4,}(?=[.)](?: |$))|[-*+•] +\d+(?=[.)]$))"),
)


class Span(NamedTuple):
    text: str
    bold: bool = False
    italic: bool = False
    code: bool = False
    link: str = ""


class Image(NamedTuple):
    path: str
    description: str


@dataclass
class Paragraph:
    spans: list[Span]
    #: One of plain, lead, bullet, number, quote and code.
    kind: str = "plain"
    level: int = 0
    number: int = 0

    @classmethod
    def of(cls, text: str, kind: str = "plain") -> Self:
        return cls([Span(text)], kind)

    @property
    def text(self) -> str:
        return "".join(span.text for span in self.spans)


def literal(markdown: str) -> str:
    """Escape the signs in a line that belong to a number, so that they are not read as markup."""
    for pattern in _BEFORE_SIGNS:
        markdown = pattern.sub(r"\g<0>\\", markdown)
    return markdown


def _operator(state: StateInline, silent: bool) -> bool:
    """Keep the stars of 2*3*4, which as emphasis would vanish and leave 234."""
    if not (found := _OPERATOR.match(state.src, state.pos)):
        return False
    if not silent:
        state.pending += found[0]
    state.pos = found.end()
    return True


_MARKDOWN.inline.ruler.before("emphasis", "operator", _operator)


def spans_of(markdown: str) -> list[Span]:
    return _inline(_MARKDOWN.parseInline(markdown)[0], "\n")[0]


def plain(markdown: str) -> str:
    return "".join(span.text for span in spans_of(markdown)).strip()


def with_addresses(markdown: str) -> str:
    """Return plain text in which each link's address follows its text."""
    parts = []
    for link, spans in groupby(spans_of(markdown), lambda span: span.link):
        text = "".join(span.text for span in spans)
        parts.append(text if link in text else f"{text} ({link})")
    return "".join(parts).strip()


def has_image(markdown: str) -> bool:
    return bool(_inline(_MARKDOWN.parseInline(markdown)[0], "")[1])


def blocks(markdown: str) -> list[tuple[int, Paragraph | Image]]:
    """Return the paragraphs and images in order, each with the index of its first line."""
    markdown = re.sub(r"^([ \t]*)[•◦▪\u2013][ \t]+", r"\1- ", markdown, flags=re.M)
    markdown = re.sub(r"(!\[[^\]\n]*\]\()([^)<\"\n]* [^)\"\n]*)\)", r"\1<\2>)", markdown)
    found: list[tuple[int, Paragraph | Image]] = []
    #: The last number of each open list, or None for bullets.
    lists: list[int | None] = []
    quotes, fresh = 0, False
    for token in _MARKDOWN.parse(markdown):
        line = token.map[0] if token.map else 0
        if token.type.endswith("_list_open"):
            lists.append(int(token.attrs.get("start", 1)) - 1 if token.tag == "ol" else None)
        elif token.type.endswith("_list_close"):
            lists.pop()
        elif token.type == "list_item_open":
            lists[-1], fresh = None if lists[-1] is None else lists[-1] + 1, True
        elif token.tag == "blockquote":
            quotes += token.nesting
        elif token.type in ("fence", "code_block"):
            found.append((line, Paragraph([Span(token.content.rstrip(), code=True)], "code")))
        elif token.type == "inline":
            # Outside a list, a short line is meant as a line, and a long one has been wrapped.
            wrapped = bool(lists) or any(len(s) > 64 for s in token.content.split("\n")[:-1])
            spans, images = _inline(token, " " if wrapped else "\n")
            paragraph = Paragraph(spans, "quote" if quotes else "plain")
            if lists:
                paragraph.level, paragraph.number = min(len(lists) - 1, 4), lists[-1] or 0
                paragraph.kind = "number" if lists[-1] and fresh else "bullet"
            elif all(span.bold for span in spans) and len(paragraph.text) < 50:
                paragraph.kind = "lead"
            text = [paragraph] if paragraph.text.strip() else []
            parts: list[Paragraph | Image] = (
                [*images, *text] if token.content.startswith("![") else [*text, *images]
            )
            found += [(line, part) for part in parts]
            fresh = False
    return found


def _inline(parent: Token, soft_break: str) -> tuple[list[Span], list[Image]]:
    spans, images, style = [], [], Span("")
    for token in parent.children or []:
        if token.type == "image":
            images.append(Image(unquote(str(token.attrs["src"])), token.content))
        elif token.tag == "strong":
            style = style._replace(bold=token.nesting > 0)
        elif token.tag == "em":
            style = style._replace(italic=token.nesting > 0)
        elif token.tag == "a":
            link = str(token.attrs.get("href", ""))
            style = style._replace(link=link if re.match("https?:|mailto:", link) else "")
        elif token.tag == "br":
            spans.append(style._replace(text=soft_break if token.type == "softbreak" else "\n"))
        elif token.type == "code_inline":
            spans.append(style._replace(text=token.content, code=True))
        elif token.content:
            spans.append(style._replace(text=_BREAK.sub("\n", token.content)))
    return spans, images
