"""Read and write the Agent Skills format, which is a SKILL.md and the files beside it."""

import io
import re
import stat
import zipfile
import zlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

import yaml

from freehold import front_matter
from freehold.errors import Invalid, TooLarge
from freehold.store.text import paired

MAIN = "SKILL.md"
NAME = r"^[a-z0-9]+(-[a-z0-9]+)*$"
MAX_CHARACTERS = 100_000
MAX_BYTES = 20 << 20
MAX_FILES = 500
JUNK_NAMES = {"__MACOSX", ".DS_Store", "Thumbs.db", ".git"}

_NAME_LINE = re.compile(r"^name:.*", re.MULTILINE)


@dataclass(frozen=True)
class SkillText:
    name: str
    description: str
    body: str
    #: All of the front matter.
    fields: dict[str, Any]
    whole: str


def parse(whole: str) -> SkillText:
    whole = whole.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    if "\0" in whole:
        raise Invalid(f"{MAIN} holds a NUL character. Save it as UTF-8 text.")
    if len(whole) > MAX_CHARACTERS:
        raise Invalid(f"{MAIN} has at most {MAX_CHARACTERS} characters.")
    block, body = front_matter.split(whole)
    if not block:
        raise Invalid(f"{MAIN} must begin with its name and description, between two lines of ---.")
    try:
        fields = front_matter.load_as_text(block) or {}
    except Invalid as error:
        raise Invalid(
            f"The front matter is not valid YAML. Quote any text with a colon. {error}"
        ) from error
    name, description = fields.get("name"), fields.get("description")
    if not isinstance(name, str) or len(name) > 64 or not re.fullmatch(NAME, name):
        raise Invalid("name: it has 1 to 64 lowercase letters and digits, with single hyphens.")
    if not isinstance(description, str) or not 0 < len(description.strip()) <= 1024:
        raise Invalid("description: it has 1 to 1,024 characters.")
    description = " ".join(paired(description).split())
    return SkillText(name, description, body.strip(), fields, whole)


def write(fields: Mapping[str, Any], body: str) -> SkillText:
    front = yaml.safe_dump(dict(fields), sort_keys=False, allow_unicode=True, width=1 << 16)
    return parse(f"---\n{front}---\n\n{body.strip()}\n")


def renamed(text: SkillText, name: str) -> SkillText:
    """Return the skill under another name. Its comments and layout are kept where they can be."""
    if name == text.name:
        return text
    rewritten = write(text.fields | {"name": name}, text.body)
    with suppress(Invalid):
        edited = parse(_NAME_LINE.sub(f"name: {name}", text.whole, count=1))
        if (edited.fields, edited.body) == (rewritten.fields, text.body):
            return edited
    return rewritten


def decode(content: bytes) -> SkillText:
    try:
        return parse(content.decode())
    except UnicodeDecodeError as error:
        raise Invalid(f"{MAIN} is not UTF-8 text. Save it as UTF-8.") from error


def unpack(content: bytes) -> tuple[SkillText, dict[str, bytes]]:
    """Read a skill from a bare SKILL.md, or from a zip with one at its top or in its one folder."""
    if not content.startswith(b"PK"):
        return decode(content), {}
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            entries = {PurePosixPath(e.filename.replace("\\", "/")): e for e in archive.infolist()}
            entries = {path: e for path, e in entries.items() if _is_content(path, e)}
            if len(entries) > MAX_FILES or sum(e.file_size for e in entries.values()) > MAX_BYTES:
                raise TooLarge(f"A skill has at most {MAX_FILES} files, of {MAX_BYTES >> 20} MiB.")
            mains = [path for path in entries if path.name.lower() == MAIN.lower()]
            if len(mains) != 1:
                raise Invalid(f"The zip must hold one {MAIN}, and it has {len(mains)}.")
            files = {}
            for path, entry in entries.items():
                is_link = stat.S_ISLNK(entry.external_attr >> 16)
                if is_link or path.is_absolute() or ".." in path.parts:
                    raise Invalid(f"The zip's {path} is a link, or leads out of it.")
                is_too_long = max(len(part.encode()) for part in path.parts) > 255
                if is_too_long or entries.keys() & path.parents:
                    raise Invalid(f"The zip's {path} cannot be a file's path.")
                if path.is_relative_to(mains[0].parent):
                    files[path.relative_to(mains[0].parent).as_posix()] = archive.read(entry)
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, ValueError) as error:
        raise Invalid(f"The zip cannot be read: {error}.") from error
    return decode(files.pop(mains[0].name)), files


def pack(text: SkillText, files: Mapping[str, bytes]) -> bytes:
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for path, content in {MAIN: text.whole.encode(), **files}.items():
            archive.writestr(f"{text.name}/{path}", content)
    return packed.getvalue()


def _is_content(path: PurePosixPath, entry: zipfile.ZipInfo) -> bool:
    junk = JUNK_NAMES & {*path.parts}
    return bool(path.parts) and not (entry.filename.endswith(("/", "\\")) or junk)
