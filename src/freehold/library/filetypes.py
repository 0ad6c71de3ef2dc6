"""Detect a file's type from its content. The type stays the same if the file is renamed."""

import asyncio
import io
import mimetypes
import re
import zipfile
import zlib
from typing import BinaryIO, NamedTuple

from pydantic import BaseModel

from freehold.reader.parsers.kinds import HEAD_BYTES, is_container, is_text, kind_of
from freehold.reader.reader import MAX_FILE_BYTES

UNKNOWN = "application/octet-stream"


class FileType(BaseModel):
    media_type: str
    #: The suffix with its dot. It is empty for a file such as a Makefile, which has none.
    suffix: str
    #: The type in plain words, such as "Word document".
    type_name: str


class _Format(NamedTuple):
    media_type: str
    name: str
    #: Other suffixes that such content may have, separated by spaces.
    aliases: str = ""


_OFFICE = "application/vnd.openxmlformats-officedocument"
_OPEN = "application/vnd.oasis.opendocument"
_FORMATS = {
    "pdf": _Format("application/pdf", "PDF document", "ai"),
    "docx": _Format(f"{_OFFICE}.wordprocessingml.document", "Word document", "dotx dotm"),
    "docm": _Format("application/vnd.ms-word.document.macroenabled.12", "Word document"),
    "doc": _Format("application/msword", "Word document"),
    "odt": _Format(f"{_OPEN}.text", "OpenDocument text", "ott"),
    "rtf": _Format("application/rtf", "Rich text document"),
    "epub": _Format("application/epub+zip", "E-book"),
    "xlsx": _Format(f"{_OFFICE}.spreadsheetml.sheet", "Excel spreadsheet", "xltx xltm xlam"),
    "xlsm": _Format("application/vnd.ms-excel.sheet.macroenabled.12", "Excel spreadsheet"),
    "xlsb": _Format("application/vnd.ms-excel.sheet.binary.macroenabled.12", "Excel spreadsheet"),
    "xls": _Format("application/vnd.ms-excel", "Excel spreadsheet", "xlt"),
    "ods": _Format(f"{_OPEN}.spreadsheet", "OpenDocument spreadsheet", "ots"),
    "pptx": _Format(f"{_OFFICE}.presentationml.presentation", "PowerPoint slides", "ppsx potx"),
    "pptm": _Format(
        "application/vnd.ms-powerpoint.presentation.macroenabled.12", "PowerPoint slides"
    ),
    "ppsx": _Format(f"{_OFFICE}.presentationml.slideshow", "PowerPoint slides"),
    "ppt": _Format("application/vnd.ms-powerpoint", "PowerPoint slides", "pps pot"),
    "odp": _Format(f"{_OPEN}.presentation", "OpenDocument slides", "otp"),
    # Banks export web pages under these names so that Excel or Word will open them.
    "html": _Format("text/html", "Web page", "htm xhtml xls doc"),
    "eml": _Format("message/rfc822", "Email", "mht mhtml"),
    "msg": _Format("application/vnd.ms-outlook", "Outlook email", "oft"),
    "mbox": _Format("application/mbox", "Mailbox"),
    "zip": _Format("application/zip", "Zip archive"),
    "png": _Format("image/png", "PNG picture", "apng"),
    "jpg": _Format("image/jpeg", "JPEG picture", "jpeg jpe jfif mpo"),
    "gif": _Format("image/gif", "GIF picture"),
    "webp": _Format("image/webp", "WebP picture"),
    "heic": _Format("image/heic", "HEIC picture", "heif hif"),
    "avif": _Format("image/avif", "AVIF picture"),
    "tif": _Format("image/tiff", "TIFF picture", "tiff"),
    "bmp": _Format("image/bmp", "Bitmap picture"),
    "svg": _Format("image/svg+xml", "SVG drawing"),
    "mp3": _Format("audio/mpeg", "MP3 recording", "mp2 aac flac"),
    "m4a": _Format("audio/mp4", "M4A recording", "m4b m4r mp4"),
    "wav": _Format("audio/x-wav", "WAV recording"),
    "ogg": _Format("audio/ogg", "Ogg recording", "oga opus ogv"),
    "opus": _Format("audio/opus", "Opus recording"),
    "flac": _Format("audio/flac", "FLAC recording"),
    "aac": _Format("audio/aac", "AAC recording"),
    "amr": _Format("audio/amr", "AMR recording"),
    "aiff": _Format("audio/x-aiff", "AIFF recording", "aif aifc"),
    "mp4": _Format("video/mp4", "MP4 video", "m4a mov"),
    "mov": _Format("video/quicktime", "QuickTime video", "mp4"),
    "webm": _Format("video/webm", "WebM video", "weba"),
    # Plain text may be given the suffix of any of these formats, none of which can be run.
    "txt": _Format("text/plain", "Text", "text log md csv tsv json yaml yml toml ini ics vcf"),
    "md": _Format("text/markdown", "Markdown text", "markdown"),
    "csv": _Format("text/csv", "CSV table"),
    "tsv": _Format("text/tab-separated-values", "TSV table"),
    "json": _Format("application/json", "JSON data"),
    "ics": _Format("text/calendar", "Calendar"),
    "vcf": _Format("text/x-vcard", "Contact card"),
}
#: Unlike the module's own table, this one does not depend on what the machine has installed.
_STANDARD_TYPES = mimetypes.MimeTypes().types_map[True]
#: Many other formats use one of these as a container, such as an Android app or a raw photo.
_CONTAINER_KINDS = ("zip", "doc", "tif", "mp4", "txt")
#: These kinds cannot be read, but their content still tells their suffix.
_OTHER_KINDS = ("7z", "rar", "gz", "bz2", "xz", "tar", "mkv", "avi", "m4v", "3gp", "wmv", "psd")
#: A double click runs these, so a name such as "Holiday.jpg" is never given one.
_PROGRAMS = re.compile(r"\.(exe|com|scr|pif|msi|bat|cmd|lnk|hta|jse?|vb[se]|wsf|jar|command)")
_MAX_ENTRIES, _MAX_DIRECTORY_BYTES = 20_000, 4 << 20
_TYPE_MEMBERS, _TYPE_MEMBER_BYTES = ("mimetype", "[Content_Types].xml", "_rels/.rels"), 1 << 20
_ZIP_ERRORS = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError),
    *(OverflowError, RuntimeError, ValueError),
)
_SUFFIX = re.compile(r"(?<=.)\.(\d?[a-z][a-z0-9]{0,11})[ .]*$", re.ASCII | re.IGNORECASE)


async def identify(name: str, file: BinaryIO) -> FileType:
    """Detect a file's type from its content, or from its name where the content does not say."""
    return await asyncio.to_thread(lambda: _type_of(name, _identifying_part(file)))


def with_suffix(name: str, suffix: str) -> str:
    """Return the name, with the suffix added unless the name already ends in one that fits."""
    if not suffix or _PROGRAMS.fullmatch(suffix):
        return name
    name, kind = name.rstrip(" ."), suffix[1:]
    return name if _fits(_suffix_in(name), kind) else (name or "file") + suffix


def media_type_of(name: str) -> str:
    suffix = _suffix_in(name)
    known = _FORMATS.get(_canonical(suffix))
    return known.media_type if known else _STANDARD_TYPES.get(f".{suffix}", UNKNOWN)


def presumed_suffix(name: str, media_type: str) -> str:
    """Return the suffix of a file of which only the name and a media type are known."""
    given = _suffix_in(name)
    if media_type not in (UNKNOWN, media_type_of(name), mimetypes.types_map.get(f".{given}")):
        usual = (f".{kind}" for kind, known in _FORMATS.items() if known.media_type == media_type)
        if suffix := next(usual, None) or mimetypes.guess_extension(media_type):
            return suffix
    return f".{given}" if given else ""


def described(media_type: str, suffix: str) -> FileType:
    if known := _FORMATS.get(_canonical(suffix[1:])):
        name = known.name
    elif suffix:
        name = f"{suffix[1:].upper()} file"
    else:
        name = "Text" if media_type == "text/plain" else "File"
    return FileType(media_type=media_type, suffix=suffix, type_name=name)


def _identifying_part(file: BinaryIO) -> bytes:
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    if not is_container(head := file.read(HEAD_BYTES)):
        return head
    if head.startswith(b"PK"):
        return _zip_skeleton(file) or head
    # An old Office file says what it is in a directory that can be anywhere in it.
    return head + file.read() if size <= MAX_FILE_BYTES else head


class _ShortReads:
    """A file that refuses a long read, since zipfile takes in a directory of any size at once."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.seek, self.tell, self.seekable = file.seek, file.tell, file.seekable

    def read(self, size: int = -1, /) -> bytes:
        if size > _MAX_DIRECTORY_BYTES:
            raise zipfile.BadZipFile
        return self._file.read(size)


def _zip_skeleton(file: BinaryIO) -> bytes | None:
    """Return a zip with only what shows its kind: its members' names, and a few short members.

    This runs outside the sandbox, where a member that unpacks without end must not be unpacked.
    """
    try:
        with (
            zipfile.ZipFile(_ShortReads(file)) as whole,
            zipfile.ZipFile(skeleton := io.BytesIO(), "w") as short,
        ):
            if len(whole.infolist()) > _MAX_ENTRIES:
                return None
            for name, member in {one.filename: one for one in whole.infolist()}.items():
                start = b""
                if name in _TYPE_MEMBERS and member.compress_type <= zipfile.ZIP_DEFLATED:
                    with whole.open(member) as inner:
                        start = inner.read(_TYPE_MEMBER_BYTES)
                short.writestr(zipfile.ZipInfo(name), start)
    except _ZIP_ERRORS:
        return None
    return skeleton.getvalue()


def _type_of(name: str, content: bytes) -> FileType:
    given, is_plain = _suffix_in(name), is_text(content[:HEAD_BYTES])
    kind = _canonical(kind_of(f"file.{given}", content)) if content else given
    is_unrecognised = kind == "txt" and not is_plain
    if is_unrecognised or not (kind in _FORMATS or kind in _OTHER_KINDS):
        kind = given
    if kind in ("docx", "xlsx", "pptx") and not _fits(given, kind):
        # Office refuses a file with macros, or a binary workbook, under the ordinary suffix.
        if b"xl/workbook.bin" in content:
            kind = "xlsb"
        elif b"macroEnabled.main" in content:
            kind = f"{kind[:3]}m"
    is_unlisted = given and _canonical(given) not in _FORMATS
    if is_unlisted and (kind in _CONTAINER_KINDS or kind not in _FORMATS):
        suffix = kind = given
    elif kind == "txt" and not (given or ("." in name[1:] and " " in name)):
        # Programs look for files such as Makefile, .env and access.log.1 by their names.
        suffix = ""
    else:
        suffix = given if _fits(given, kind) else kind
    # Sound and video share their containers, so the name tells them apart.
    if suffix in _FORMATS and kind != "html":
        kind = suffix
    media_type = media_type_of(f"file.{kind}")
    is_misnamed = media_type == UNKNOWN or media_type.startswith(("audio/", "video/"))
    if content and is_plain and kind not in _FORMATS and is_misnamed:
        media_type = "text/plain"
    return described(media_type, f".{suffix}" if suffix else "")


def _suffix_in(name: str) -> str:
    """Return the suffix in lower case and without its dot. "Report v1.2" has none."""
    return found[1].lower() if (found := _SUFFIX.search(name)) else ""


def _canonical(suffix: str) -> str:
    """Return the listed spelling of a suffix that has several."""
    spellings = {"jpeg": "jpg", "tiff": "tif", "heif": "heic", "htm": "html", "markdown": "md"}
    return spellings.get(suffix, suffix)


def _fits(suffix: str, kind: str) -> bool:
    known = _FORMATS.get(_canonical(kind))
    return _canonical(suffix) == _canonical(kind) or bool(known and suffix in known.aliases.split())
