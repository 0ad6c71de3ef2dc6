"""Read XLSX, XLSM, XLSB, XLS and ODS workbooks, a row at a time."""

import io
import zipfile
from collections.abc import Iterator
from typing import Any

from ..kinds import parser_of
from ..parts import ParseJob, Part, Unreadable
from . import markdown, ods, summaries, xls, xlsb, xlsx
from .package import WorkbookArchive
from .sheet import Sheet


def read(content: bytes, job: ParseJob) -> Iterator[Part]:
    for sheet in _open(content)[1]:
        yield from markdown.parts_of(sheet)


def tables(
    content: bytes, job: ParseJob, words: list[str], is_quick: bool
) -> Iterator[dict[str, Any]]:
    """Yield a summary of each sheet, or nothing if the file is no workbook."""
    if parser_of(job.kind) == "sheets":
        yield from summaries.of_workbook(content, *_open(content), words, is_quick)


def _open(content: bytes) -> tuple[str, Iterator[Sheet]]:
    """Return the workbook's true format, whatever it is called, and its sheets."""
    if not content.startswith(b"PK"):
        return "xls", xls.sheets_in(content)
    archive = zipfile.ZipFile(io.BytesIO(content))
    if "META-INF/manifest.xml" in archive.namelist() and "_rels/.rels" not in archive.namelist():
        return "ods", ods.Workbook(archive).sheets()
    package = WorkbookArchive(archive)
    if not (workbook := package.related("", "officeDocument")):
        raise Unreadable("it is no workbook, or is damaged")
    if workbook[0].endswith(".bin"):
        return "xlsb", xlsb.sheets_in(package, workbook[0])
    return "xlsx", xlsx.Workbook(package, workbook[0]).sheets()
