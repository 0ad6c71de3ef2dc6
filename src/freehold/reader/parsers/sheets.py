"""Documents in the formats of office programs."""

from collections.abc import Iterator

import anydoc

from .parts import Job, Part


def read(content: bytes, job: Job) -> Iterator[Part]:
    yield anydoc.to_markdown_bytes(content)


def cells(content: bytes, job: Job) -> Iterator[dict[str, object]]:
    import io

    import openpyxl

    for sheet in openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True):
        rows = [["" if v is None else str(v) for v in row] for row in sheet.values]
        yield {"sheet": sheet.title, "rows": rows}
