"""Links between notes that lead nowhere. They are looked up in a list, and never on the disk."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from urllib.parse import unquote

from freehold.tools.integrations.markdown import MarkdownNote, anchor

_WIKI = re.compile(r"(?<!\\)\[\[([^\[\]]+)\]\]")
_INLINE = re.compile(r"(?<!\\)\]\(\s*(?:<([^<>]+)>|((?:[^\s()]|\([^\s()]*\))+))(?:\s[^()]*)?\)")
_DEFINITION = re.compile(r""" {0,3}\[(?!\^)[^\[\]]+\]:\s*(?:<([^<>]+)>|(\S+))\s*(?:["'(].*)?""")
_ELSEWHERE = re.compile(r"[a-z][a-z0-9+.-]*:|//", re.IGNORECASE)


@dataclass(frozen=True)
class NoteLink:
    note: str
    line: int
    written: str
    target: str
    heading: str
    is_wiki: bool


def dead_links(
    files: Sequence[str], notes: Iterable[MarkdownNote]
) -> Iterator[tuple[NoteLink, str]]:
    """Return each link that leads nowhere, with what is wrong with it."""
    index, links = _Index(files), list[NoteLink]()
    for note in notes:
        index.add(note)
        links += _links_in(note)
    return ((link, fault) for link in links if (fault := index.fault_of(link)))


class _Index:
    def __init__(self, files: Sequence[str]) -> None:
        self._paths: dict[str, str] = {}
        #: A wiki link gives any end of a path, or an alias.
        self._names: defaultdict[str, list[str]] = defaultdict(list)
        self._anchors: dict[str, set[str]] = {}
        for path in files:
            parts = key_of(path).split("/")
            for at in range(len(parts)):
                self._names["/".join(parts[at:])].append(path)
                self._paths.setdefault("/".join(parts[:at]) or ".", "")
            self._paths[key_of(path)] = path

    def add(self, note: MarkdownNote) -> None:
        self._anchors[note.path] = note.anchors()
        for alias in note.aliases():
            self._names[key_of(alias)].append(note.path)

    def fault_of(self, link: NoteLink) -> str | None:
        start = "" if link.target.startswith("/") else posixpath.dirname(link.note)
        beside = posixpath.normpath(posixpath.join(start, link.target.lstrip("/")))
        if beside.split("/")[0] == "..":
            return "leads outside the notes"
        found = [self._paths[key] for key in _spellings(beside) if key in self._paths]
        if link.is_wiki:
            named = (path for key in _spellings(link.target) for path in self._names.get(key, ()))
            found = [*filter(None, found), *named]
        if not link.target:
            found = [link.note]
        if not found:
            return "no such file"
        # The second of two equal headings is linked to with a number after it.
        wanted = {anchor(link.heading), anchor(re.sub(r"-\d+$", "", link.heading))}
        has = (path not in self._anchors or wanted & self._anchors[path] for path in found)
        return None if not link.heading or any(has) else "no such heading"


def _links_in(note: MarkdownNote) -> Iterator[NoteLink]:
    for number, line in note.prose():
        for found in _WIKI.finditer(line):
            # In a table, the bar before the shown text has a backslash.
            target, *headings = found[1].partition("|")[0].removesuffix("\\").split("#")
            heading = headings[-1] if headings else ""
            yield NoteLink(note.path, number, found[0], target.strip(), heading, is_wiki=True)
        defined = filter(None, [_DEFINITION.fullmatch(line)])
        for found in (*_INLINE.finditer(_WIKI.sub("", line)), *defined):
            if not _ELSEWHERE.match(written := found[1] or found[2]):
                target, _, heading = written.partition("#")
                target = unquote(target.partition("?")[0])
                yield NoteLink(note.path, number, written, target, unquote(heading), is_wiki=False)


def key_of(name: str) -> str:
    """Return a name's key for comparison, which ignores case and how accents are encoded."""
    return unicodedata.normalize("NFC", name).casefold()


def _spellings(name: str) -> tuple[str, str]:
    return key_of(name), f"{key_of(name)}.md"
