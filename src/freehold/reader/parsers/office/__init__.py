"""Word documents, slides and books.

Each format has a module with a function `read(content)`, which yields pieces in reading order.
"""

from collections.abc import Iterator
from importlib import import_module

import anydoc

from ..parts import ParseJob, Part, Unreadable
from ..pieces import parts_from
from . import ole

_MODULES = {
    **{kind: kind for kind in ("doc", "docx", "rtf", "ppt", "pptx", "epub")},
    "docm": "docx",
    "pptm": "pptx",
    "ppsx": "pptx",
    "odt": "odf",
    "odp": "odf",
}
_APPLE = {
    "pages": ("Pages", "Word"),
    "numbers": ("Numbers", "Excel"),
    "key": ("Keynote", "PowerPoint"),
}


def read(content: bytes, job: ParseJob) -> Iterator[Part]:
    # People rename a .docx to .doc, so the content decides before the name.
    kind = anydoc.format_from_bytes(content) or job.kind
    if kind in _APPLE:
        program, other = _APPLE[kind]
        raise Unreadable(
            f"it is in the format of Apple's {program}. Export it from there as {other} or PDF"
        )
    if ole.is_locked(content):
        raise Unreadable("it has a password")
    yield from parts_from(import_module(f".{_MODULES[kind]}", __name__).read(content), job)
