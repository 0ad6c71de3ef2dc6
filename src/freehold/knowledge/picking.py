"""Decide which of a folder's files become documents, and in which queue each is read."""

import re
from pathlib import PurePosixPath
from typing import Literal

from freehold.reader.parsers.kinds import PARSERS, kind_of, parser_of, suffix_of

#: Each queue is read separately, so that a slow picture or speech server delays no document.
ReadQueue = Literal["documents", "pictures", "recordings"]

_SYSTEM_NAMES = {
    *("thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r", "__macosx", "lost+found"),
    *("$recycle.bin", "system volume information", "@eadir", "#recycle", "#snapshot"),
}
_MUSIC_AND_FILMS = ("flac", "aiff", "mp4", "mov", "webm")
_SUFFIX = re.compile(r"\.(?!\d+$)[a-z0-9]{1,5}")
#: An album's name as ID3, MP4 and Ogg write it. Voice recorders set an artist, but no album.
_ALBUM = re.compile(rb"\AID3(?s:.{7,4000}?)TAL[B\0]|\xa9alb\0\0..data|\0\0(?i:album)=", re.DOTALL)
_TAG_BYTES = 1 << 20


def is_hidden(name: str) -> bool:
    """Return whether a file or folder is hidden, or is an operating system's or an editor's own."""
    return name.startswith((".", "~$")) or name.endswith("~") or name.lower() in _SYSTEM_NAMES


def has_suffix(name: str) -> bool:
    """Return whether a name has a real suffix, unlike "Bill of 1.3.2031" or "To Dr. Okafor"."""
    return bool(_SUFFIX.fullmatch(suffix_of(name)))


def title_of(path: str) -> str:
    name = PurePosixPath(path)
    return name.stem if has_suffix(path) or kind_from_name(path) else name.name


def kind_from_name(name: str) -> str | None:
    """Return the kind that a file's name promises, if it is one that can be read."""
    return kind if (kind := suffix_of(name)[1:]) in PARSERS else None


def kind_from_content(name: str, head: bytes) -> str | None:
    """Return the kind that a file's start shows, if it is one that can be read."""
    kind = kind_of(name, head)
    is_binary = b"\0" in head and not head.startswith((b"\xff\xfe", b"\xfe\xff"))
    # Many programs save their own formats as text or as zip archives.
    if kind in ("txt", "zip") and has_suffix(name):
        return None
    if kind == "txt" and (is_binary or not head.strip()):
        return None
    return kind if kind in PARSERS else None


def is_wanted(kind: str | None) -> bool:
    return kind is not None and kind not in _MUSIC_AND_FILMS


def queue_of(kind: str | None) -> ReadQueue:
    parser = parser_of(kind or "")
    if parser == "pictures":
        return "pictures"
    return "recordings" if parser == "recordings" else "documents"


def is_music(recording: bytes) -> bool:
    return any(_ALBUM.search(end) for end in (recording[:_TAG_BYTES], recording[-_TAG_BYTES:]))
