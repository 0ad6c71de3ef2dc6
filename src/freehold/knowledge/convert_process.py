"""The script that turns one document into text. It runs in the sandbox, with no part of Freehold.

Its arguments are the file's suffix and its memory in bytes, and the file comes on standard input.
"""

import email
import email.policy
import io
import json
import os
import re
import resource
import sys
from importlib.util import find_spec
from typing import Any

_SCAN_SCALE, _SCAN_PIXELS = 2.5, 2400
_LEAST_TEXT = 20
_NEEDS_EXTRA = "needs the extra documents. Start Freehold with scripts/run, which installs it"
_CONVERTERS = {
    ".docx": "Docx",
    ".pptx": "Pptx",
    ".xlsx": "Xlsx",
    ".xls": "Xls",
    ".epub": "Epub",
    ".msg": "OutlookMsg",
    ".html": "Html",
    ".htm": "Html",
}


def _pdf(content: bytes) -> str:
    import pypdfium2

    pages, reader, unread = [], None, 0
    for page in pypdfium2.PdfDocument(content):
        text = page.get_textpage().get_text_range().replace("\ufffe", "").replace("\x02", "")
        is_scan = len(text.strip()) < _LEAST_TEXT and next(page.get_objects(), None)
        if is_scan and find_spec("rapidocr") is None:
            text += "\n[This page is a picture. Reading it needs the extra documents.]"
            unread += 1
        elif is_scan:
            reader = reader or _ocr()
            scale = min(_SCAN_SCALE, _SCAN_PIXELS / max(page.get_size()))
            text = "\n".join(reader(page.render(scale=scale).to_numpy()).txts or ()) or text
        pages.append(text.replace("\f", "\n"))
        page.close()
    if pages and unread == len(pages):
        sys.exit(f"it is a scan, which {_NEEDS_EXTRA}")
    return "\n\f".join(pages)


def _ocr() -> Any:
    from rapidocr import RapidOCR

    return RapidOCR(params={"Global.log_level": "critical"})


def _mail(content: bytes) -> str:
    mail = email.message_from_bytes(content, policy=email.policy.default)
    lines = [
        f"{name}: {mail[name]}" for name in ("From", "To", "Cc", "Date", "Subject") if mail[name]
    ]
    lines += [f"Attached: {part.get_filename()}" for part in mail.iter_attachments()]
    if body := mail.get_body(("plain", "html")):
        text = body.get_content()
        lines += [
            "",
            _marked(".html", text.encode(), "utf-8")
            if body.get_content_subtype() == "html"
            else text,
        ]
    return "\n".join(lines)


def _article(content: bytes) -> str:
    import trafilatura
    import webencodings

    about, _, page = content.partition(b"\n")
    url, charset = json.loads(about)
    encoding = webencodings.lookup(charset)
    tree = trafilatura.load_html(webencodings.decode(page, encoding)[0] if encoding else page)
    if tree is None:
        return "\n"
    title = " ".join((tree.findtext(".//title") or "").split())
    tree.make_links_absolute(url, handle_failures="discard")
    text = trafilatura.extract(
        tree, url, output_format="markdown", include_links=True, favor_recall=True
    )
    return f"{title}\n{text or ''}"


def _sheets(content: bytes) -> str:
    if find_spec("openpyxl") is None:
        sys.exit(f"it is a spreadsheet, which {_NEEDS_EXTRA}")
    import openpyxl

    sheets = {}
    for sheet in openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True):
        # The size that a sheet states is often wrong.
        sheet.reset_dimensions()
        rows = [[_cell(value) for value in row] for row in sheet.iter_rows(values_only=True)]
        width = max((at + 1 for row in rows for at, cell in enumerate(row) if cell), default=0)
        while rows and not any(rows[-1]):
            rows.pop()
        sheets[sheet.title] = [(row + [""] * width)[:width] for row in rows]
    return json.dumps(sheets, ensure_ascii=False)


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.15g}"
    return "" if value is None else str(value).removesuffix(" 00:00:00")


def _marked(suffix: str, content: bytes, charset: str | None = None) -> str:
    from bs4 import UnicodeDammit
    from markitdown import StreamInfo, converters

    if "xls" in suffix and find_spec("pandas") is None:
        sys.exit(f"it is a spreadsheet, which {_NEEDS_EXTRA}")
    if suffix in (".html", ".htm"):
        charset = (
            charset
            or UnicodeDammit(content, user_encodings=["utf-8"], is_html=True).original_encoding
        )
    converter = getattr(converters, f"{_CONVERTERS[suffix]}Converter")()
    text = converter.convert(
        io.BytesIO(content), StreamInfo(extension=suffix, charset=charset)
    ).markdown
    # These are how an empty cell comes out.
    return str(
        re.sub(r"(?<=\| )(NaN|NaT|Unnamed: \d+)(?= \|)", "", text) if "xls" in suffix else text
    )


def main() -> None:
    suffix, memory = sys.argv[1], int(sys.argv[2])
    resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
    os.nice(10)
    content, output = sys.stdin.buffer.read(), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    try:
        read = {".pdf": _pdf, ".eml": _mail, "article": _article, "sheets": _sheets}.get(suffix)
        text = read(content) if read else _marked(suffix, content)
    except MemoryError:
        sys.exit("it needs more memory than is allowed")
    except Exception as error:  # noqa: BLE001 (A parser can raise anything at a damaged file.)
        locked = "password" in str(error).lower() or content.startswith(b"\xd0\xcf\x11\xe0")
        cause = (
            "has a password, or is in an older format"
            if locked
            else f"is not a whole {'.xlsx' if suffix == 'sheets' else suffix} file"
        )
        sys.exit(f"it {cause} ({' '.join(str(error).split())[:200]})")
    with output:
        output.write(text.encode(errors="replace"))


if __name__ == "__main__":
    main()
