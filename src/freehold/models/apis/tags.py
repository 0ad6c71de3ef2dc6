"""Tags that models write into their text, found wherever the chunks happen to be cut."""

from typing import Literal

_OPEN, _CLOSE = "<think>", "</think>"


def split_at(text: str, tag: str) -> tuple[str, str, bool]:
    """Return what is surely before the tag, the rest, and whether the tag was found.

    If it was not, the rest is an ending that more text could still turn into the tag.
    """
    before, found, after = text.partition(tag)
    if found:
        return before, after, True
    start = text.rfind("<", -len(tag))
    if start >= 0 and tag.startswith(text[start:]):
        return text[:start], text[start:], False
    return text, "", False


class ThinkTags:
    """Separates reasoning from the answer, for servers that leave both in the content.

    Tags count only before the answer begins, so one that is quoted in it stays.
    """

    def __init__(self, *, opened: bool) -> None:
        """`opened` says that the template ends inside a think block."""
        self._state: Literal["before", "thinking", "answering"] = "before"
        self._held = ""
        self._tagged = False
        self._opened = opened

    @property
    def only_presumed(self) -> bool:
        """Whether the text so far counts as reasoning only because the template opens a block."""
        return self._opened and not self._tagged

    @property
    def is_over(self) -> bool:
        return self._state == "answering"

    def stop_presuming(self) -> None:
        self._opened = False

    def feed(self, chunk: str) -> tuple[str, str]:
        """Return the reasoning and the answer that are now certain."""
        if self._state == "answering":
            return "", chunk
        self._held += chunk
        reasoning = ""
        while True:
            if self._state == "thinking":
                thought, self._held, closed = split_at(self._held, _CLOSE)
                reasoning += thought
                if not closed:
                    return reasoning, ""
                self._state, self._tagged = "before", True
            start = self._held.lstrip()
            if start.startswith((_OPEN, _CLOSE)):
                tag = _OPEN if start.startswith(_OPEN) else _CLOSE
                self._state = "thinking" if tag == _OPEN else "before"
                self._held, self._tagged = start.removeprefix(tag), True
            elif _OPEN.startswith(start) or _CLOSE.startswith(start):
                return reasoning, ""
            elif self.only_presumed:
                self._state = "thinking"
            else:
                self._state = "answering"
                return reasoning, self.finish()[1]

    def finish(self) -> tuple[str, str]:
        held, self._held = self._held, ""
        if self._state == "thinking":
            return held, ""
        return "", held.lstrip() if self._tagged else held
