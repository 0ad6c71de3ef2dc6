"""The list of a workspace's files at one moment. A file's bytes are kept apart, in parts."""

import json
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Self

#: A file is cut into parts of this size, so that adding to a large one sends only its end.
PART_BYTES = 4 << 20
#: The digest of a part that holds only zeros, and so needs no object.
ZEROS = ""


class Entry(NamedTuple):
    #: A `twin` is a further name, or hard link, of the file at `target`.
    kind: Literal["file", "folder", "link", "twin"]
    mode: int = 0
    size: int = 0
    modified_ns: int = 0
    #: The digest of each part.
    parts: tuple[str, ...] = ()
    target: str = ""


#: The entries by their paths from the home's `workspaces`. A folder comes before what it holds.
Tree = dict[str, Entry]


@dataclass(frozen=True)
class Manifest:
    #: The name of its own object. A workspace without files has none.
    id: str | None = None
    tree: Tree = field(default_factory=dict)
    #: The name of the object that has each part, by the part's digest.
    objects: dict[str, str] = field(default_factory=dict)

    @property
    def all_objects(self) -> set[str]:
        return {*self.objects.values(), self.id} if self.id else set()

    def as_json(self) -> list[Any]:
        return [self.id, self.tree, self.objects]

    @classmethod
    def from_json(cls, value: list[Any]) -> Self:
        id, rows, objects = value
        tree = {
            path: Entry(kind, mode, size, modified_ns, tuple(parts), target)
            for path, (kind, mode, size, modified_ns, parts, target) in rows.items()
        }
        return cls(id, tree, objects)


def encoded(value: object) -> bytes:
    """Return JSON in ASCII, which can also hold the names of files that are not UTF-8."""
    return json.dumps(value, separators=(",", ":")).encode()
