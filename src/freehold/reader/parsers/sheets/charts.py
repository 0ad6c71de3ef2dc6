"""A workbook's charts, which are stored as those of documents and slides are.

The office reader takes a tenth of a second to load, so it is imported only for a chart.
"""

from collections import Counter
from typing import IO, Any

from .sheet import SheetChart

#: A larger chart would only repeat a long table, so the ranges that it draws are named instead.
_MAX_CELLS = 2000


def read(file: IO[bytes]) -> SheetChart:
    """Read the chart in a part of an XLSX, XLSB or ODS file."""
    from ..office import drawings, odf

    if (root := _start_of(file)) is None:
        return SheetChart()
    body = root.find("{*}body")
    chart = drawings.chart_in(root) if body is None else odf.chart_in(body)
    is_long = sum(map(len, chart.rows)) > _MAX_CELLS
    # A range in another workbook starts with that workbook's number or address.
    is_elsewhere = any("[" in one or "'#" in one for one in chart.ranges)
    return SheetChart(
        f"{chart.label} Drawn from {', '.join(chart.ranges)}" if chart.ranges else chart.label,
        chart.table if chart.has_data and not is_long else "",
        is_long,
        is_from_cells=bool(chart.ranges) and not is_elsewhere,
    )


def _start_of(file: IO[bytes]) -> Any:
    """Parse a chart, and keep only enough points to show that it is long. None means damage."""
    from lxml import etree

    counts = Counter[Any]()
    with file:
        points = etree.iterparse(
            file, tag=("{*}pt", "{*}table-row"), resolve_entities=False, remove_comments=True
        )
        try:
            for _, point in points:
                counts[series := point.getparent()] += 1
                if counts[series] > _MAX_CELLS + 1:
                    series.remove(point.getprevious())
        except etree.XMLSyntaxError:
            return None
    return points.root
