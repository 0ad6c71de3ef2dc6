"""Read the text in a picture, whichever way up it lies."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..parts import Unreadable

if TYPE_CHECKING:
    from PIL import Image


def text_in(picture: "Image.Image", languages: Sequence[str]) -> str:
    """Return the text of an RGB picture that may lie on its side, or raise `Unreadable`."""
    # The server imports this package for its list of languages, and needs neither of these.
    from ..pagetext import layout
    from .lines import lines_in

    lines, unread = lines_in(picture, languages)
    if unread and not lines:
        raise Unreadable(unread)
    note = f"\n[Not read: some text, because {unread}]" if unread else ""
    return (layout.markdown(lines) + note).strip()
