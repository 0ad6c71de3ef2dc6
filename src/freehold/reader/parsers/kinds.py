"""Tell a file's kind by its content, and by its name only where the content does not say."""

import re
from pathlib import PurePosixPath

#: The module that reads each kind. A kind is written as its usual suffix.
PARSERS = {
    kind: module
    for module, kinds in {
        "pdf": "pdf",
        "sheets": "xlsx xlsm xlsb xls ods",
        "office": "docx docm doc odt rtf pptx pptm ppsx ppt odp epub pages numbers key",
        "html": "html htm xhtml",
        "mail": "eml msg mbox",
        "archive": "zip",
        "pictures": "png jpg jpeg gif webp heic heif avif tif tiff bmp",
        "recordings": "mp3 m4a wav ogg oga opus flac aac amr aiff webm mp4 mov",
        "text": "txt text md markdown csv tsv rst org",
    }.items()
    for kind in kinds.split()
}
#: This much of a file's start is enough for `is_text`.
HEAD_BYTES = 8192

_ZIP, OLE_SIGNATURE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
_PDF = re.compile(rb"\s*(?:\xef\xbb\xbf)?%PDF-\d")
_UTF16_BOMS = (b"\xff\xfe", b"\xfe\xff")
_CONTROLS = re.compile(rb"[\x00-\x06\x0e-\x19]")
_HTML = re.compile(rb"\W*<(?:!doctype html|html|table|\?xml[^>]*>\s*<(?:!doctype )?html)", re.I)
_MAIL = re.compile(rb"(?:[\w-]+:.*\n(?:[ \t].*\n)*){3}")
_BRANDS = {b"heix": "heic", b"hevc": "heic", b"hevx": "heic", b"mif1": "heic", b"avis": "avif"}
_OUTLOOK = "__substg1.0_".encode("utf-16-le")


def suffix_of(name: str) -> str:
    """Return a name's suffix in lower case, with its dot."""
    return PurePosixPath(name).suffix.lower()


def parser_of(kind: str) -> str:
    return PARSERS.get(kind, "text")


def is_container(head: bytes) -> bool:
    """Return whether more than the file's start is needed to tell its kind."""
    return head.startswith((_ZIP, OLE_SIGNATURE))


def is_text(head: bytes) -> bool:
    return head.startswith(_UTF16_BOMS) or not _CONTROLS.search(head)


def kind_of(name: str, content: bytes) -> str:
    """Return the kind, which is the name's own suffix wherever the content agrees with that.

    Given only the start of a file, it tells Office files, Outlook mail and archives by name.
    """
    named, head = suffix_of(name)[1:], content[:HEAD_BYTES]
    if is_container(head):
        found = _container_kind(named, content)
    elif _PDF.match(head) or (named == "pdf" and b"%PDF-" in head[:1024]):
        found = "pdf"
    elif head.startswith(b"{\\rtf"):
        found = "rtf"
    elif is_text(head):
        return _text_kind(named, head)
    else:
        found = _binary_kind(head) or (named if parser_of(named) != "sheets" else "txt")
    synonyms = {"jpeg": "jpg", "tiff": "tif", "heif": "heic", "opus": "ogg", "oga": "ogg"}
    return named if synonyms.get(named) == found else found or "txt"


def _container_kind(named: str, content: bytes) -> str:
    import anydoc

    if found := anydoc.format_from_bytes(content):
        # It calls every Excel workbook xlsx. The old formats are those with three letters.
        kind = "xls" if found == "xlsx" and content.startswith(OLE_SIGNATURE) else found
        is_alike = named in PARSERS and (named[:3], len(named)) == (kind[:3], len(kind))
        return named if is_alike else kind
    if content.startswith(OLE_SIGNATURE):
        if _OUTLOOK in content:
            return "msg"
        # Office keeps a file that has a password in this container, whatever its format.
        return named if named in PARSERS else "doc"
    # The parser that the name points to can say best what is wrong with a damaged file.
    return named if parser_of(named) in ("office", "sheets") else "zip"


def _binary_kind(head: bytes) -> str | None:
    import filetype

    found = filetype.guess_extension(head)
    if found is None and head[4:8] == b"ftyp":
        # It does not know HEIC with ten bits a channel, as cameras and newer phones write it.
        return _BRANDS.get(head[8:12])
    return {"apng": "png"}.get(found, found)


def _text_kind(named: str, head: bytes) -> str:
    """Return a text's kind. Banks export HTML and CSV named as workbooks, so names can lie."""
    parser = PARSERS.get(named)
    if parser in ("text", "html") or named in ("eml", "mbox"):
        return named
    if parser is None and re.fullmatch(r"[a-z][a-z0-9]{0,7}", named):
        return named
    if _HTML.match(head.replace(b"\0", b"")):
        return "html"
    lines = b"\n".join([b"", *head.removeprefix(b"\xef\xbb\xbf").splitlines(), b""])
    if _MAIL.match(lines, 1) and b"\nFrom:" in lines and b"\nSubject:" in lines:
        return "eml"
    return "csv" if parser == "sheets" else "txt"
