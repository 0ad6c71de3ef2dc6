"""Make text from a model or a stranger safe to send. Each channel adds its own escaping.

The text must mention nobody, pass for no link or button of Freehold's, and hold no address that a
service would fetch for a preview, since an address can carry data out.
"""

import re
import unicodedata

WORD = re.compile(r"\S+")
_ADDRESS = re.compile(r"://|\bwww\.|\w\.\w+[/?#]|\w\.[\w-]+\.[^\W\d]{2}")
_DIRECTIONS = "\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"


def visible(text: str) -> str:
    lines = "\n".join(text.splitlines()).replace("\t", " ")
    return "".join(
        c for c in lines if c == "\n" or (unicodedata.category(c) != "Cc" and c not in _DIRECTIONS)
    )


def one_line(text: str) -> str:
    return " ".join(visible(text).split())


def plain(text: str) -> str:
    """Escape text for a service whose markup is unknown."""

    def escape(word: re.Match[str]) -> str:
        found = without_mentions(word[0]).replace("](", "] (")
        found = re.sub(r"<(?=[^\s\d=])", "\u2039", found)
        if _ADDRESS.search(found):
            return found.replace("://", "[:]//").replace(".", "[.]")
        return found

    return WORD.sub(escape, visible(text))


def cut(text: str, max_bytes: int) -> str:
    if len(encoded := text.encode()) <= max_bytes:
        return text
    return encoded[: max(0, max_bytes - 3)].decode(errors="ignore") + "…"


def without_mentions(word: str) -> str:
    return re.sub(r"(?<![^\W_])@", "@\u200b", word)
