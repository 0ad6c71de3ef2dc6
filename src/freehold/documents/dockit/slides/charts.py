"""Draw native charts on slides, so that their data can be edited."""

import re
from typing import Any

from pptx.enum.chart import XL_CHART_TYPE as Kind
from pptx.enum.chart import XL_LABEL_POSITION, XL_LEGEND_POSITION, XL_TICK_LABEL_POSITION
from pptx.enum.chart import XL_TICK_MARK as Tick
from pptx.enum.dml import MSO_THEME_COLOR as Colour
from pptx.util import Pt

from ..basics import Box, Refusal, quoted
from ..charts import ChartData
from ..ooxml import emus
from .outline import Table
from .prose import plain

_KINDS = {
    "stacked bar": Kind.BAR_STACKED,
    "stacked area": Kind.AREA_STACKED,
    "stacked": Kind.COLUMN_STACKED,
    "column": Kind.COLUMN_CLUSTERED,
    "bar": Kind.BAR_CLUSTERED,
    "line": Kind.LINE,
    "area": Kind.AREA_STACKED,
    "pie": Kind.PIE,
    "doughnut": Kind.DOUGHNUT,
    "donut": Kind.DOUGHNUT,
}
_KIND = re.compile(rf"\b({'|'.join(_KINDS)})", re.I)
_TITLE_SEPARATOR = re.compile(r": +| +[\u2013\u2014-] +")
_PIE_KINDS = (Kind.PIE, Kind.DOUGHNUT)
_ACCENTS = [getattr(Colour, f"ACCENT_{n}") for n in range(1, 7)]
_MAX_POINTS, _MAX_SERIES = 200, 12
_VALUE = re.compile(
    r"([+-]?)([$€£¥]?) ?(-?)([1-9]\d{0,2}(?:[, ]\d{3})+|\d+|(?=\.\d))(\.\d+)?"
    r" ?((?![¼-¾⅐-⅞²³¹⁰-⁹])[^\W\d]{0,8}|[%€$£]|°[CF]?)"
)


def draw(slide: Any, table: Table, box: Box) -> Any:
    words, *title = _TITLE_SEPARATOR.split(table.chart or "column", maxsplit=1)
    if not (named := _KIND.search(words)):
        words, title = table.chart or "", []
    if not (named := named or _KIND.search(words)) or re.match("100 ?%", words):
        raise Refusal(
            f"Line {table.lines[0]}: {quoted(words)} is no kind of chart. After `Chart:` write "
            f"one of: {', '.join(_KINDS)}."
        )
    kind = _KINDS[named[1].lower()]
    data, number_format = _data(table, kind)
    frame = slide.shapes.add_chart(kind, *emus(box), data)
    chart, points, count = frame.chart, len(table.rows) - 1, len(table.rows[0]) - 1
    chart.font.size, chart.font.color.theme_color = Pt(14), Colour.TEXT_1
    chart.has_title = count == 1 or bool(title)
    if chart.has_title:
        run = chart.chart_title.text_frame.paragraphs[0].add_run()
        run.text = title[0] if title else plain(table.rows[0][1])
        run.font.size, run.font.bold = Pt(16), False
        run.font.color.theme_color = Colour.TEXT_2
        chart.chart_title.include_in_layout = False
    chart.has_legend = count > 1 or kind in _PIE_KINDS
    if chart.has_legend:
        chart.legend.position, chart.legend.include_in_layout = XL_LEGEND_POSITION.BOTTOM, False
    plot = chart.plots[0]
    plot.vary_by_categories = kind in _PIE_KINDS
    clustered = kind in (Kind.COLUMN_CLUSTERED, Kind.BAR_CLUSTERED)
    labelled = kind in _PIE_KINDS or (clustered and points * count <= box.width / 45)
    for number, series in enumerate(plot.series):
        _paint(series, kind, number, points)
        if labelled:
            _label(series.data_labels, kind, number_format)
    if clustered or kind in (Kind.BAR_STACKED, Kind.COLUMN_STACKED):
        plot.gap_width, plot.overlap = 60, -6 if clustered else 100
    if kind not in _PIE_KINDS:
        _axes(chart, labelled, number_format)
        chart.category_axis.reverse_order = kind in (Kind.BAR_CLUSTERED, Kind.BAR_STACKED)
    return frame


def _data(table: Table, kind: Kind) -> tuple[Any, str]:
    """Return a chart's data, and the format that shows its numbers as they were written."""
    (_, *names), *rows = [[plain(cell) for cell in row] for row in table.rows]
    most = 1 if kind in _PIE_KINDS else _MAX_SERIES
    if not (0 < len(names) <= most and 0 < len(rows) <= _MAX_POINTS):
        raise Refusal(
            f"Line {table.lines[0]}: this chart needs a column of names, then numbers in at most "
            f"{most} column(s) and {_MAX_POINTS} rows. It has {len(names)} and {len(rows)}."
        )
    units: dict[tuple[str, str], str] = {}
    values: list[list[float | None]] = []
    written: list[tuple[int, str, str]] = []
    for line, row in zip(table.lines[1:], rows, strict=True):
        values.append([])
        for cell in row[1:]:
            if cell.lower() in ("", "-", "\u2013", "\u2014", "n/a"):
                values[-1].append(None)
                continue
            if not (found := _VALUE.fullmatch(" ".join(cell.replace("\u2212", "-").split()))):
                raise Refusal(
                    f"Line {line}: a chart cannot use {quoted(cell)}. Write a number like 1234.5."
                )
            sign, before, minus, whole, fraction, after = found.groups("")
            value = float(re.sub("[, ]", "", whole) + fraction)
            if "-" in sign + minus:
                value = -value
            values[-1].append(value)
            if abs(value) >= 1e15 or (value < 0 and kind in _PIE_KINDS):
                raise Refusal(f"Line {line}: this kind of chart cannot show {quoted(cell)}.")
            written.append((line, whole, fraction))
            if value:
                units.setdefault((before, after), cell)
            if len(units) > 1:
                raise Refusal(
                    f"Line {line}: {' and '.join(map(quoted, units.values()))} are in different "
                    "units. Give all of a chart's numbers the same one."
                )
    before, after = (f'"{unit}"' if unit else "" for unit in next(iter(units), ("", "")))
    number_format = f"{before}{_number_format(written)}{after}"
    make: Any = ChartData
    data = make()
    data.categories = [row[0] or " " for row in rows]
    for name, column in zip(names, zip(*values, strict=True), strict=True):
        data.add_series(name, column)
    return data, number_format


def _number_format(written: list[tuple[int, str, str]]) -> str:
    """Return a number format. Each number is given as its line, whole part and fraction."""
    pointed = [(line, whole, fraction) for line, whole, fraction in written if fraction]
    hundreds = any(len(whole) == 3 and not fraction for _, whole, fraction in written)
    if pointed and hundreds and all(re.fullmatch(r"[1-9]\d?\.\d{3}", w + f) for _, w, f in pointed):
        line, whole, fraction = pointed[0]
        raise Refusal(
            f'Line {line}: is the point in "{whole}{fraction}" between thousands? Then leave it '
            "out. If it is a decimal point, write the whole numbers with one too."
        )
    decimals = max((len(fraction) - 1 for _, _, fraction in pointed), default=0)
    # Four-digit numbers are not grouped, since they may be years.
    grouped = any(len(whole) > 4 for _, whole, _ in written)
    whole_part = "#,##0" if grouped else "0"
    return f"{whole_part}.{'0' * min(decimals, 15)}" if decimals else whole_part


def _paint(series: Any, kind: Kind, number: int, points: int) -> None:
    if kind == Kind.LINE:
        series.smooth, series.format.line.width = False, Pt(3)
        _accent(series.format.line.color, number)
    elif kind in _PIE_KINDS:
        for at in range(points):
            style = series.points[at].format
            style.fill.solid()
            _accent(style.fill.fore_color, at)
            style.line.color.theme_color, style.line.width = Colour.BACKGROUND_1, Pt(2)
    else:
        series.invert_if_negative = False
        series.format.fill.solid()
        _accent(series.format.fill.fore_color, number)


def _accent(colour: Any, number: int) -> None:
    colour.theme_color = _ACCENTS[number % 6]
    colour.brightness = (0, 0.45, -0.35)[number // 6 % 3]


def _label(labels: Any, kind: Kind, number_format: str) -> None:
    labels.show_value = True
    labels.number_format = number_format
    labels.number_format_is_linked = False
    labels.font.size, labels.font.bold = Pt(14), True
    labels.font.color.theme_color = Colour.BACKGROUND_1 if kind == Kind.DOUGHNUT else Colour.TEXT_1
    if kind != Kind.DOUGHNUT:  # PowerPoint refuses a position there.
        labels.position = XL_LABEL_POSITION.OUTSIDE_END


def _axes(chart: Any, labelled: bool, number_format: str) -> None:
    names, values = chart.category_axis, chart.value_axis
    names.major_tick_mark = values.major_tick_mark = Tick.NONE
    names.tick_label_position = XL_TICK_LABEL_POSITION.LOW
    names.format.line.color.theme_color = Colour.TEXT_2
    values.visible = values.has_major_gridlines = not labelled
    bars = chart.chart_type != Kind.LINE
    if bars and all((v or 0) >= 0 for series in chart.plots[0].series for v in series.values):
        values.minimum_scale = 0
    if not labelled:
        values.format.line.fill.background()
        values.major_gridlines.format.line.color.theme_color = Colour.BACKGROUND_2
        values.major_gridlines.format.line.width = Pt(1)
        values.tick_labels.number_format = number_format
        values.tick_labels.number_format_is_linked = False
