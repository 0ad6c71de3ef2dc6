"""Markdown as words to be read aloud."""

import re

from markdown_it import MarkdownIt

_PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
_ADDRESS = re.compile(r"\bhttps?://\S*[\w/]")


def plain_speech(markdown: str) -> str:
    """Without code blocks, images, addresses or markup. Each block ends as a sentence does."""
    blocks = []
    for block in _PARSER.parse(markdown):
        parts = (
            " " if part.type.endswith("break") else part.content
            for part in block.children or ()
            if part.type in ("text", "code_inline", "softbreak", "hardbreak")
        )
        if said := " ".join(_ADDRESS.sub("a link", "".join(parts)).split()):
            blocks.append(said + "." * said[-1].isalnum())
    return " ".join(blocks)
