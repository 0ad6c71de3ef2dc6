"""Count list paragraphs as word processors do, so that clause 2.1 is read as 2.1."""

from collections.abc import Mapping
from typing import NamedTuple

from .. import markdown

BULLET, UNNUMBERED = "bullet", ""


class Level(NamedTuple):
    start: int
    #: One of the styles of `markdown.ordinal`, or `BULLET` or `UNNUMBERED`.
    style: str
    #: A character below 9 stands for the number at that depth.
    pattern: str
    #: Whether it shows the numbers of the levels above it in digits, whatever their own style.
    is_decimal: bool = False
    restarts: bool = True


class Counter:
    """The numbers that one list has reached. Other text may stand between its items."""

    def __init__(self) -> None:
        self._values: dict[int, int] = {}

    def label(self, levels: Mapping[int, Level], depth: int, restart: int | None = None) -> str:
        if not (level := levels.get(depth)):
            return ""
        following = self._values.get(depth, level.start - 1) + 1
        self._values[depth] = following if restart is None else restart
        for other, one in levels.items():
            if other < depth:
                self._values.setdefault(other, one.start)
            elif other > depth and one.restarts:
                self._values.pop(other, None)
        if level.style == BULLET:
            return "-"
        numbers = dict.fromkeys(range(10), "")
        for at, value in self._values.items():
            if at in levels and levels[at].style not in (BULLET, UNNUMBERED):
                numbers[at] = markdown.ordinal(value, "1" if level.is_decimal else levels[at].style)
        return level.pattern.translate(numbers).strip()


class ListUse(NamedTuple):
    """One use of a list, to which Word's paragraphs refer. All uses of a list share its counter."""

    counter: Counter
    levels: dict[int, Level]
    #: The numbers at which it starts again, by depth. Each applies once.
    restarts: dict[int, int]

    def label(self, depth: int) -> str:
        return self.counter.label(self.levels, depth, self.restarts.pop(depth, None))
