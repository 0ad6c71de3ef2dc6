"""Read the pictures, charts, SmartArt and embedded objects that Office's formats share."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date, timedelta

from .. import markdown
from ..package import Element, Package, attribute, first, name_of, replace, text_of, within
from ..pieces import Inset, omitted, picture
from . import ole

_READABLE = ("t", "blip", "chart", "relIds", "oleObj", "contentPart")
_DAY_ZERO = date(1899, 12, 30)
#: The usual names of the kinds of chart that the formats call something else.
_KINDS = {
    **dict.fromkeys(("circle", "ofPie"), "pie"),
    "ring": "doughnut",
    "filled-radar": "radar",
    "boxWhisker": "box and whisker",
    "clusteredColumn": "histogram",
    "paretoLine": "Pareto",
    "regionMap": "map",
}


class Chart:
    def __init__(
        self,
        titles: Iterable[str],
        kinds: Iterable[str],
        rows: list[list[str]],
        ranges: Iterable[str],
    ) -> None:
        self.title = "; ".join(filter(None, titles))
        #: The kind of chart, such as "bar" or "bar and line". It is empty if the file does not say.
        self.kind = " and ".join(_distinct(_KINDS.get(one, one) for one in kinds))
        #: The first row has the names of the series.
        self.rows = rows
        #: The cells of a workbook that it is drawn from.
        self.ranges = _distinct(ranges)

    @property
    def has_data(self) -> bool:
        return len(self.rows) > 1

    @property
    def label(self) -> str:
        name = f"{self.kind[:1].upper()}{self.kind[1:]} chart" if self.kind else "Chart"
        return markdown.labelled(name, self.title) or f"[{name}]"

    @property
    def table(self) -> str:
        return markdown.plain_table(self.rows)

    @property
    def inset(self) -> Inset:
        if self.has_data:
            return Inset(pieces=[self.label, self.table])
        named = f'the chart "{self.title}"' if self.title else "a chart"
        return omitted(f"{named}, whose data is not stored in the document")


def _distinct(texts: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, texts)))


def choose_alternatives(root: Element) -> None:
    """Keep one of the two versions that Office stores of content too new for older programs."""
    for both in reversed(within(root, "AlternateContent")):
        choice, fallback = both.find("{*}Choice"), both.find("{*}Fallback")
        chosen = choice if fallback is None or within(choice, *_READABLE) else fallback
        replace(both, () if chosen is None else chosen)


def insets(package: Package, path: str, drawing: Element) -> Iterator[Inset]:
    """Yield all that is in a drawing of the part at `path`, apart from its text boxes."""

    def target(element: Element, *names: str) -> str:
        return package.target(path, next(filter(None, (attribute(element, n) for n in names)), ""))

    # An object's picture is only its preview.
    if (embedded := first(drawing, "OLEObject", "oleObj", "objectEmbed")) is not None:
        file = target(embedded, "id")
        yield ole.embedded(package.read(file), posixpath.basename(file))
        return
    for one in within(drawing, "blip", "imagedata", "chart", "relIds", "textpath", "contentPart"):
        match name_of(one):
            case "chart":
                yield chart_in(package.xml(target(one, "id"))).inset
            case "relIds":
                yield _smart_art(package.xml(target(one, "dm")))
            case "textpath":
                yield Inset(f" {one.get('string', '')} ")
            case "contentPart":
                yield omitted("handwriting")
            case _ if file := target(one, "embed", "link", "id"):
                yield picture(_description(one), package.read(file))
    if (clip := first(drawing, "videoFile", "audioFile")) is not None:
        yield omitted("a video" if name_of(clip) == "videoFile" else "a sound recording")


def _description(image: Element) -> str:
    for outer in image.iterancestors("{*}pic", "{*}shape", "{*}inline", "{*}anchor"):
        named = first(outer, "docPr", "cNvPr")
        if text := outer.get("alt") or attribute(named, "descr") or attribute(named, "title"):
            return str(text)
    return ""


def chart_in(root: Element) -> Chart:
    titles = (text_of(one) or " ".join(_values(one).values()) for one in within(root, "title"))
    columns: list[tuple[str, dict[int, str]]] = []
    categories = None
    # The newer kinds of chart, such as waterfalls, keep each series in a `data` element.
    for series in within(root, "ser", "data"):
        if (labels := _values(first(series, "cat", "xVal", "strDim"))) != categories:
            columns.append(("", categories := labels))
        name = " ".join(_values(series.find("{*}tx")).values())
        columns += [(name, _values(one)) for one in within(series, "val", "yVal", "numDim")]
        columns += [(f"{name} (size)", _values(one)) for one in within(series, "bubbleSize")]
    columns = [column for column in columns if column[1]]
    places = sorted({place for _, values in columns for place in values})
    rows = [[values.get(place, "") for _, values in columns] for place in places]
    kinds = [
        one.get("layoutId") or re.sub("(3D)?Chart$", "", name_of(one.getparent()))
        for one in within(root, "ser", "series")
    ]
    sources = within(root, "cat", "xVal", "strDim", "val", "yVal", "numDim", "bubbleSize")
    ranges = (one.text or "" for source in sources for one in within(source, "f"))
    return Chart(titles, kinds, [[name for name, _ in columns], *rows], ranges)


def _values(source: Element) -> dict[int, str]:
    """Return a series' values by index. Points without a value are not stored."""
    style = "".join(one.text or "" for one in within(source, "formatCode"))
    values: dict[int, str] = {}
    for at, point in enumerate(within(source, "pt")):
        place, text = int(point.get("idx", at)), "".join(point.itertext()).strip()
        values[place] = f"{_formatted(text, style)} {values.get(place, '')}".strip()
    return values or dict(enumerate(one.text or "" for one in within(source, "v")))


def _formatted(text: str, style: str) -> str:
    if not re.fullmatch(r"-?\d+\.\d+(E-?\d+)?|\d{1,6}", text):
        return text
    style = re.sub(r'"[^"]*"|\[[^]]*]|\\.', "", style)
    if re.search("yy|d|mmm", style) and 0 < float(text) < 1e6:
        return str(_DAY_ZERO + timedelta(float(text)))
    if "%" in style:
        return f"{float(text) * 100:.12g}%"
    return f"{float(text):.15g}" if "." in text else text


def _smart_art(root: Element) -> Inset:
    """Return SmartArt as a nested list, so that an organisation chart keeps its hierarchy."""
    if root is None:
        return omitted("a SmartArt diagram, because it is damaged")
    texts = {one.get("modelId", one): text_of(one) for one in within(root, "pt")}
    links = [one for one in within(root, "cxn") if one.get("type", "parOf") == "parOf"]
    children = defaultdict(list)
    for link in sorted(links, key=lambda one: int(one.get("srcOrd", 0))):
        children[link.get("srcId")].append(link.get("destId"))

    def lines(point: str, depth: int) -> Iterator[str]:
        if (text := texts.pop(point, None)) is not None:
            if text:
                yield f"{'   ' * depth}- {text}"
            for child in children[point]:
                yield from lines(child, depth + bool(text))

    return Inset(pieces=["\n".join(line for point in list(texts) for line in lines(point, 0))])
