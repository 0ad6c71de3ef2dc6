"""Make a model's or a stranger's words inert, for each place that they go.

They must mention nobody, pass for no link or button of Freehold's, and hold no address that a
service would fetch for a preview, since an address can carry data out.
"""

import re
import unicodedata

_WORD = re.compile(r"\S+")
_ADDRESS = re.compile(r"://|\bwww\.|\w\.\w+[/?#]|\w\.[\w-]+\.[^\W\d]{2}")
_ACTIVE_IN_ZULIP = re.compile(r"[@\[\]<#/]\S|\S[@\[\]/]|[\[\]]|\w\.[^\W\d]{2}|\$\$|~~~")
_NAMED_FENCE = re.compile(r"^([ >*+\d.)-]*+(?:`{3,}+(?!.*`)|~{3,}+)) *+(?=\S)", re.MULTILINE)
_DIRECTIONS = "\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"


def visible(text: str) -> str:
    lines = "\n".join(text.splitlines()).replace("\t", " ")
    return "".join(
        c for c in lines if c == "\n" or (unicodedata.category(c) != "Cc" and c not in _DIRECTIONS)
    )


def one_line(text: str) -> str:
    return " ".join(visible(text).split())


def plain(text: str) -> str:
    """For a service of which nothing is known."""

    def inert(word: re.Match[str]) -> str:
        found = _without_mentions(word[0]).replace("](", "] (")
        found = re.sub(r"<(?=[^\s\d=])", "\u2039", found)
        return (
            found.replace("://", "[:]//").replace(".", "[.]") if _ADDRESS.search(found) else found
        )

    return _WORD.sub(inert, visible(text))


def for_zulip(text: str) -> str:
    """Zulip has no escapes, and reads nothing in a code span."""

    def inert(word: re.Match[str]) -> str:
        return f"`{_without_mentions(word[0])}`" if _ACTIVE_IN_ZULIP.search(word[0]) else word[0]

    return _WORD.sub(inert, visible(text).replace("`", "'"))


def fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{visible(text)}\n{fence}"


def for_notes(text: str) -> str:
    """Editors load images, and their plug-ins run tags, named code blocks and some code spans."""
    text = _NAMED_FENCE.sub(r"\1text ", visible(text))
    text = re.sub(r"`\s*(\$?=)", r"`'\1", text)
    return re.sub(r"<(?=[^\s\d=])", "&lt;", text).replace("![", "! [")


def cut(text: str, most_bytes: int) -> str:
    if len(encoded := text.encode()) <= most_bytes:
        return text
    return encoded[: max(0, most_bytes - 3)].decode(errors="ignore") + "…"


def _without_mentions(word: str) -> str:
    return re.sub(r"(?<![^\W_])@", "@\u200b", word)
