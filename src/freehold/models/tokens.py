"""Token counts without a tokeniser, which err high, and how a model's window is shared out."""

import re
import string
from dataclasses import dataclass

IMAGE_TOKENS = 1000

_IMAGE = re.compile(rb'"url":"data:[^"]*"')
# The tenths of a token that a byte costs. Others, such as a hash's digits, cost a whole token.
_TENTHS = {
    3: (string.ascii_lowercase + " ").encode(),
    6: bytes(range(128, 256)),
    7: string.punctuation.encode(),
}


def estimate(data: bytes | str) -> int:
    """Estimate the tokens. The estimates of a text's parts add up to that of the whole."""
    # Images are looked for only in JSON, where a quotation mark in someone's text is escaped.
    rest, images = (data.encode(), 0) if isinstance(data, str) else _IMAGE.subn(b"", data)
    tenths = 0
    for cost, members in _TENTHS.items():
        before, rest = len(rest), rest.translate(None, members)
        tenths += cost * (before - len(rest))
    return images * IMAGE_TOKENS + (tenths + 9) // 10 + len(rest)


def at_least(data: bytes) -> int:
    """Return a lower bound. No tokeniser puts more than two words in a token."""
    return len(data.split()) * 9 // 20


def head(text: str, tokens: float) -> str:
    """Return as much of the text's start as fits in that many tokens."""
    text = text[: max(0, int(tokens * 10 / min(_TENTHS)))]
    while text and (size := estimate(text)) > tokens:
        text = text[: int(len(text) * tokens / size)]
    return text


def ends(text: str, tokens: float) -> str:
    """Return the text if it fits in that many tokens, and otherwise its two ends."""
    if len(head(text, tokens)) == len(text):
        return text
    half = tokens / 2 - 2
    return f"{head(text, half)} […] {head(text[::-1], half)[::-1]}"


@dataclass(frozen=True)
class Budget:
    window: int
    output: int
    #: This covers errors in counting, and the instruction that asks for a summary.
    headroom: int

    @classmethod
    def of(cls, window: int, max_output: int | None = None) -> "Budget":
        # These are an eighth and a thirty-second of a large window. Small ones need larger shares.
        output = min(max(window // 8, min(window // 4, 8192)), 65536)
        headroom = min(max(window // 32, min(window // 16, 1024)), 16384)
        return cls(window, min(max_output or output, window // 2), headroom)

    @property
    def threshold(self) -> int:
        """The most tokens that a prompt may have."""
        return self.window - self.output - self.headroom
