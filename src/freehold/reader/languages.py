"""The languages that the household reads, and what OCR lacks for them."""

import asyncio
from collections.abc import Collection
from importlib.util import find_spec
from pathlib import Path

import sqlalchemy as sa
from pydantic import BaseModel

from freehold.accounts.people import accounts
from freehold.configuration.following import Current
from freehold.reader.parsers.ocr.languages import BUILT_IN, PACKS, installed_packs, language_of
from freehold.reader.parsers.parts import needs_extra
from freehold.store.database import Database
from freehold.workspace.sandbox import PATH

KNOWN = sorted({*BUILT_IN, *PACKS})

#: The install command, package and language pack prefix, by the file that identifies a system.
_INSTALLERS = {
    "/etc/arch-release": ("pacman -S", "tesseract tesseract-data-eng", "tesseract-data-"),
    "/etc/redhat-release": ("dnf install", "tesseract", "tesseract-langpack-"),
}
_DEBIAN = "apt install", "tesseract-ocr", "tesseract-ocr-"


class Language(BaseModel):
    #: The language's code, such as "de".
    code: str
    #: Whether it is somebody's own language, which an admin cannot remove.
    is_spoken: bool
    is_readable: bool
    #: What to install so that scans in this language can be read, if anything is missing.
    remedy: str | None


class Languages:
    """The languages for OCR: each person's own, and any that an admin has added."""

    def __init__(self, database: Database, added: Current[Collection[str]]) -> None:
        self._database, self._added = database, added

    async def tags(self) -> list[str]:
        return sorted({*await self._database.read(_spoken), *self._added()})

    async def listing(self) -> list[Language]:
        spoken = set(map(language_of, await self._database.read(_spoken)))
        installed = await asyncio.to_thread(installed_packs, PATH)
        listed = []
        for code in sorted({*spoken, *self._added()}):
            remedy, is_spoken = _remedy(code, installed), code in spoken
            readable = code in KNOWN and not remedy
            entry = Language(code=code, is_spoken=is_spoken, is_readable=readable, remedy=remedy)
            listed.append(entry)
        return listed


def ocr_problem() -> str | None:
    return None if find_spec("rapidocr") else f"Reading scans {needs_extra('documents')}."


def _spoken(tx: sa.Connection) -> list[str]:
    spoken = sa.select(accounts.c.language).where(accounts.c.language.is_not(None)).distinct()
    return list(tx.scalars(spoken))


def _remedy(code: str, installed: set[str]) -> str | None:
    if problem := ocr_problem():
        return problem
    if code not in PACKS or PACKS[code] in installed:
        return None
    found = (words for marker, words in _INSTALLERS.items() if Path(marker).exists())
    command, program, prefix = next(found, _DEBIAN)
    return f"On Freehold's machine, run: sudo {command} {program} {prefix}{PACKS[code]}"
