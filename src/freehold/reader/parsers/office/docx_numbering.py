"""Number a DOCX file's list paragraphs and headings."""

import re
from collections import defaultdict

from ..package import Element, attribute, first, within
from .marks import ListLabel
from .numbering import BULLET, UNNUMBERED, Counter, Level, ListUse

_STYLES = {
    "lowerLetter": "a",
    "upperLetter": "A",
    "lowerRoman": "i",
    "upperRoman": "I",
    "decimalZero": "01",
    "bullet": BULLET,
    "none": UNNUMBERED,
}


def _setting(element: Element, name: str) -> str:
    return attribute(first(element, name), "val")


def _levels(definition: Element) -> dict[int, Level]:
    return {
        int(attribute(one, "ilvl") or 0): Level(
            int(_setting(one, "start") or 0),
            _STYLES.get(_setting(one, "numFmt"), "1"),
            re.sub(r"%([1-9])", lambda found: chr(int(found[1]) - 1), _setting(one, "lvlText")),
            is_decimal=first(one, "isLgl") is not None,
            restarts=_setting(one, "lvlRestart") != "0",
        )
        for one in within(definition, "lvl")
    }


class Numbering:
    def __init__(self, numbering: Element, styles: Element) -> None:
        self._styles = {attribute(one, "styleId"): one for one in within(styles, "style")}
        lists = {attribute(one, "abstractNumId"): one for one in within(numbering, "abstractNum")}
        of_style = {_setting(one, "styleLink"): one for one in lists.values()}
        counters: dict[Element, Counter] = defaultdict(Counter)
        self._uses: dict[str, ListUse] = {}
        #: A level may name the style whose paragraphs it numbers.
        self._depths: dict[tuple[str, str], str] = {}
        for use in within(numbering, "num"):
            identifier, shared = attribute(use, "numId"), lists.get(_setting(use, "abstractNumId"))
            if style := _setting(shared, "numStyleLink"):
                shared = of_style.get(style, shared)
            restarts = {
                int(attribute(one, "ilvl") or 0): int(start)
                for one in within(use, "lvlOverride")
                if (start := _setting(one, "startOverride"))
            }
            levels = _levels(shared) | _levels(use)
            self._uses[identifier] = ListUse(counters[shared], levels, restarts)
            for level in within(shared, "lvl"):
                self._depths[identifier, _setting(level, "pStyle")] = attribute(level, "ilvl")

    def item(self, properties: Element) -> ListLabel | None:
        """Count a paragraph and return its label. Settings that it lacks come from its styles."""
        own = properties.find("{*}numPr")
        identifier, depth = _setting(own, "numId"), _setting(own, "ilvl")
        name, styles = attribute(properties.find("{*}pStyle"), "val"), {}
        while name in self._styles and name not in styles:
            styles[name] = self._styles[name]
            identifier = identifier or _setting(styles[name], "numId")
            name = _setting(styles[name], "basedOn")
        if not (use := self._uses.get(identifier)):
            return None
        for name, style in styles.items():
            depth = depth or self._depths.get((identifier, name)) or _setting(style, "ilvl")
        label = use.label(int(depth or 0))
        return ListLabel(label, int(depth or 0)) if label else None
