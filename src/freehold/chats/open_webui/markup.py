"""The markup that Open WebUI writes into the text of a message: `<details>` blocks and images."""

import html
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

# The patterns below try this first, so that markup which is quoted in code is passed over.
_CODE = (
    r"^[ \t>]*(?:[-*+] |\d+[.)] )?(?P<fence>`{3,}+(?=[^`\n]*$)|~{3,}+)"
    r"(?s:.*?)(?:\n[ \t>]*(?P=fence)[`~]*[ \t\r]*$|\Z)"
    r"|(?<!`)(?P<ticks>`++)[^\n]*?(?<!`)(?P=ticks)(?!`)"
)
_ATTRIBUTE = re.compile(r"""([\w-]+)=("[^"]*"|'[^']*')""")
_OPENING = re.compile(
    rf"{_CODE}|<details(?P<attributes>(?:\s+(?:{_ATTRIBUTE.pattern}|[\w-]+))+)\s*>", re.MULTILINE
)
_IMAGE = re.compile(
    rf"{_CODE}|!\[(?P<description>[^\]\n]{{0,1000}})\]"
    r"""\(<?(?P<address>[^\s()<>]+)>?(?: +"[^"\n]*")?\)""",
    re.MULTILINE,
)
_SUMMARY = re.compile(r"\s*<summary>[^\n]*?</summary>")
_THINK = re.compile(r"\s*<(think|thinking)>(.*?)</\1>", re.DOTALL)
_KINDS = ("reasoning", "tool_calls", "code_interpreter")
_CLOSING = "</details>"


@dataclass(frozen=True)
class Block:
    """A `<details>` block in which Open WebUI recorded reasoning or a call."""

    kind: str
    attributes: dict[str, str]
    #: What follows its summary.
    body: str


def split(text: str) -> Iterator[str | Block]:
    """Yield the blocks of an answer and the texts around them, in order."""
    start = position = 0
    if thought := _THINK.match(text):
        yield Block("reasoning", {}, thought[2].strip())
        start = position = thought.end()
    while opening := _OPENING.search(text, position):
        position = opening.end()
        if found := _block_at(opening, start):
            yield text[start : opening.start()]
            yield found[0]
            start = position = found[1]
    yield text[start:]


def replace_images(text: str, replacement: Callable[[str, str], str]) -> str:
    """Replace each Markdown image outside code, given its description and its address."""

    def replace(found: re.Match[str]) -> str:
        return replacement(found["description"], found["address"]) if found["address"] else found[0]

    return _IMAGE.sub(replace, text) if "![" in text else text


def _block_at(opening: re.Match[str], start: int) -> tuple[Block, int] | None:
    """Return a block and its end, or None if the model itself wrote the tag.

    `start` is where the previous block ended.
    """
    pairs = _ATTRIBUTE.findall(opening["attributes"] or "")
    attributes = {name: html.unescape(quoted[1:-1]) for name, quoted in pairs}
    if (kind := attributes.get("type", "")) not in _KINDS:
        return None
    text, summary = opening.string, _SUMMARY.match(opening.string, opening.end())
    before = text[max(start, text.rfind("\n", 0, opening.start()) + 1) : opening.start()]
    is_indented_or_quoted = before.startswith(("    ", "\t", ">"))
    if is_indented_or_quoted or (before.strip() and not summary):
        return None
    body_start = (summary or opening).end()
    body_end = _closing_after(text, body_start, kind)
    if body_end < 0:
        if attributes.get("done") != "false":
            return None
        body_end = len(text)  # The answer was cut off inside the block.
    return Block(kind, attributes, text[body_start:body_end].strip()), body_end + len(_CLOSING)


def _closing_after(text: str, start: int, kind: str) -> int:
    """Find a block's closing tag. Its text can mention the tag, so prefer one on its own line."""
    first = text.find(_CLOSING, start)
    if first < 0 or "\n" not in text[start:first]:
        return first
    following = text.find("\n<details type=", first)
    for before in ("```\n", "\n") if kind == "code_interpreter" else ("\n",):
        found = text.find(before + _CLOSING, start, following if following >= 0 else None)
        if found >= 0:
            return found + len(before)
    return first
