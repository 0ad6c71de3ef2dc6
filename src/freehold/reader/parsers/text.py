"""Decode plain text in the encodings that people commonly use."""

from collections.abc import Iterator, Sequence

from .parts import Omission, ParseJob, Part, Unreadable

_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp874"),
    *("cp932", "euc-jp", "iso2022-jp", "gb18030", "big5", "cp949"),
    *("koi8-r", "iso8859-2", "mac-roman"),
)
#: English with a lone £ or ½ fits several code pages about equally well, and this is the usual one.
_WEIGHTS = {"cp1252": 2}
_JUDGED_CHARACTERS = 100_000
_MIXED = "some accented letters and signs, because the file seems to mix two encodings"


def encoding_of(content: bytes, among: Sequence[str] = _ENCODINGS) -> str:
    import chardet

    guesses = chardet.detect_all(
        content,
        ignore_threshold=True,
        max_bytes=len(content) or 1,
        include_encodings=among,
        compat_names=False,
    )
    best = max(guesses, key=lambda one: one["confidence"] * _WEIGHTS.get(one["encoding"] or "", 1))
    return best["encoding"] or "utf-8"


def decode(content: bytes) -> tuple[str, str]:
    """Return the text and its encoding. A byte-order mark is a part of the encoding."""
    encoding = encoding_of(content)
    # A log that is being written can end in the middle of a character.
    text = content.decode(encoding, "replace")
    if "\0" in text or (encoding == "utf-8" and _is_noise(content, text)):
        raise Unreadable("it is neither text nor in a format that Freehold knows")
    return text, encoding


def _is_noise(content: bytes, text: str) -> bool:
    """Return whether more than the last character was lost in decoding."""
    return text.count("\ufffd") > content.count("\ufffd".encode()) + 1


def omissions_in(text: str, encoding: str) -> list[str]:
    """Say if a decoded text looks garbled, as UTF-8 lines do in a file that has a code page."""
    if encoding.startswith(("ascii", "utf")):
        return []
    from ftfy.badness import is_bad

    # The check is slow, and lines from a second editor are mostly at one end of the file.
    lines = "\n".join(dict.fromkeys(line for line in text.split("\n") if not line.isascii()))
    ends = {lines[:_JUDGED_CHARACTERS], lines[-_JUDGED_CHARACTERS:]}
    return [_MIXED] if any(map(is_bad, ends)) else []


def read(content: bytes, job: ParseJob) -> Iterator[Part]:
    text, encoding = decode(content)
    yield text
    yield from map(Omission, omissions_in(text, encoding))
