"""Convert Markdown to plain words that can be read aloud."""

import re

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

_ADDRESS = re.compile(r"\bhttps?://\S*[\w/]")
# "$5 and $10" are prices: a formula touches both signs, and no word touches its end. A displayed
# formula that begins a line may be unclosed, because the rest of it is yet to come.
_MATHS = re.compile(
    r"\$\$(?=\s|\\|[a-z]).+?\$\$|(?<![^\n])\$\$(?=\s|\\|[a-z]).+"
    r"|\\\[\s.+?(?:\\\]|\Z)|\\\((.{1,500}?)\\\)"
    r"|\$(?![\s$]|[\d.,]+ +[a-z]{2})([^$`\n]{1,500})(?<!\s)\$(?!\w)",
    re.S,
)
# Check boxes, footnote marks, emoji, and emphasis that is unclosed. A voice would name each.
_SILENT = re.compile(
    r"^\[[ xX]\] | ?\[\^?\d{1,3}\](?!\w)|[\U0001f000-\U0001faff\u2600-\u27bf\ufe0f\u200d]"
    r"|\*\*+|(?<!\S)\*(?=\S)|~~|`"
)
_UNSPOKEN = re.compile(r"[|\x00-\x1f\ud800-\udfff]")
_OPERATOR = re.compile(r"(?<=\d)\*\*?(?=\d)")
_NOT_PROSE = re.compile(r"<(?:pre|script|style|svg|!--)", re.I)


def _operator(state: StateInline, silent: bool) -> bool:
    """Read a star between digits as an operator. As emphasis, 2*3*4 would become 234."""
    if not (found := _OPERATOR.match(state.src, state.pos)):
        return False
    if not silent:
        state.pending += " \u00d7 " if found[0] == "*" else " ^ "
    state.pos = found.end()
    return True


def _maths(state: StateInline, silent: bool) -> bool:
    if not (found := _MATHS.match(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        inline = found[1] or found[2] or ""
        state.pending += inline if re.fullmatch(r"[^\\^_{]+", inline) else "a formula"
    state.pos = found.end()
    return True


_PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
_PARSER.inline.ruler.before("escape", "maths", _maths)
_PARSER.inline.ruler.before("emphasis", "operator", _operator)


def _words(part: Token) -> str:
    if part.type in ("text", "code_inline"):
        return part.content
    return " " if part.type.endswith("break") or part.content.startswith("<br") else ""


def plain_speech(markdown: str) -> str:
    """Return the words without code blocks, images, URLs or markup. Each block ends a sentence."""
    blocks = []
    for block in _PARSER.parse(markdown):
        if block.type == "html_block" and not _NOT_PROSE.search(block.content):
            block.children = _PARSER.parseInline(block.content)[0].children
        words = "".join(map(_words, block.children or ()))
        words = _SILENT.sub("", _ADDRESS.sub("a link", words))
        if said := " ".join(_UNSPOKEN.sub(" ", words).split()):
            blocks.append(f"{said}." if said[-1].isalnum() else said)
    return " ".join(blocks)
