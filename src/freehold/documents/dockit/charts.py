"""Data for python-pptx's charts, in which text stays text."""

from typing import Any

from pptx.chart.data import CategoryChartData
from pptx.chart.xlsx import CategoryWorkbookWriter


class _Writer(CategoryWorkbookWriter):
    def _populate_worksheet(self, workbook: Any, worksheet: Any) -> None:
        worksheet.add_write_handler(str, lambda sheet, *given: sheet.write_string(*given))
        populate: Any = super()._populate_worksheet
        populate(workbook, worksheet)


class ChartData(CategoryChartData):
    """In the chart's workbook, a name that begins with = is text and not a formula."""

    @property
    def xlsx_blob(self) -> Any:
        writer: Any = _Writer
        return writer(self).xlsx_blob
