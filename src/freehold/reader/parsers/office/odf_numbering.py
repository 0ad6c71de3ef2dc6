"""Number an OpenDocument text's list paragraphs."""

from collections.abc import Iterator

from ..package import Element, attribute, name_of, within
from .marks import ListLabel
from .numbering import BULLET, Counter, Level


def items(root: Element, styles: Element) -> Iterator[tuple[Element, ListLabel]]:
    """Yield each paragraph that has a number or a bullet, together with that label."""
    kinds = ("list-style", "outline-style")
    definitions = {
        attribute(one, "name"): dict(map(_level, one.iterchildren("{*}*")))
        for one in within(styles, *kinds) + within(root, *kinds)
    }
    by_identifier: dict[str, Counter] = {}
    by_style: dict[str, Counter] = {}

    def walk(
        listing: Element, style: str, counter: Counter, depth: int
    ) -> Iterator[tuple[Element, ListLabel]]:
        style = attribute(listing, "style-name") or style
        levels = definitions.get(style) or {depth: Level(1, BULLET, "")}
        for item in listing:
            for child in item:
                if name_of(child) == "list":
                    yield from walk(child, style, counter, depth + 1)
                # An item that begins with a list only leads back to a deeper level.
                elif name_of(item) == "list-item" and child is _start_of(item):
                    restart = attribute(item, "start-value")
                    if label := counter.label(levels, depth, int(restart) if restart else None):
                        yield child, ListLabel(label, depth)

    for listing in within(root, "list"):
        if name_of(listing.getparent()) not in ("list-item", "list-header"):
            style = attribute(listing, "style-name")
            counter = by_identifier.get(attribute(listing, "continue-list") or "?")
            if not counter and attribute(listing, "continue-numbering") == "true":
                counter = by_style.get(style)
            by_identifier[attribute(listing, "id")] = by_style[style] = counter or Counter()
            yield from walk(listing, style, by_style[style], 0)


def _start_of(item: Element) -> Element:
    return next(item.iterchildren("{*}p", "{*}h", "{*}list"), None)


def _level(definition: Element) -> tuple[int, Level]:
    depth = min(int(attribute(definition, "level") or 1), 10) - 1
    if name_of(definition).endswith(("bullet", "image")):
        return depth, Level(1, BULLET, "")
    shown = range(max(depth + 1 - int(attribute(definition, "display-levels") or 1), 0), depth + 1)
    prefix, suffix = attribute(definition, "num-prefix"), attribute(definition, "num-suffix")
    start = int(attribute(definition, "start-value") or 1)
    style = attribute(definition, "num-format")
    pattern = prefix + ".".join(map(chr, shown)) + suffix
    return depth, Level(start, "01" if style.startswith("01") else style, pattern)
