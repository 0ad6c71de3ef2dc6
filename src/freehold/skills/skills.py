"""The skills that a person has: their own, and the shared and built-in ones granted to them."""

import hashlib
import re
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from itertools import chain, islice
from pathlib import Path

import sqlalchemy as sa

from freehold.accounts.people import Account
from freehold.errors import FreeholdError, Invalid
from freehold.home import operator_folder
from freehold.labels import DataClass, Labels
from freehold.skills import brands, format, personal
from freehold.skills.format import MAIN, SkillText
from freehold.skills.personal import Version

MOUNT = "/skills"

_HEADING = "Skills, which the skill tool loads:"
_MAX_DESCRIBED, _DESCRIPTION_CHARACTERS = 30, 250
_BUILT_IN = Path(__file__).parents[1] / "documents" / "skills"


@dataclass(frozen=True)
class Skill:
    text: SkillText
    #: None for a shared or built-in skill, which has no versions.
    version: Version | None = None
    #: Where its scripts and assets are, if it has any.
    folder: Path | None = None

    @property
    def labels(self) -> Labels:
        return self.version.labels if self.version else Labels()

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.text.body.encode()).hexdigest()[:16]

    @property
    def files(self) -> dict[str, bytes]:
        return {path: (self.folder / path).read_bytes() for path in self.paths if self.folder}

    @property
    def paths(self) -> list[str]:
        if self.folder is None:
            return []
        tops = (top for top in self.folder.iterdir() if top.name not in format.JUNK_NAMES)
        inside = (p for top in tops if not top.is_symlink() for p in chain([top], top.rglob("*")))
        found = set()
        for path in islice(inside, 4 * format.MAX_FILES):
            relative = path.relative_to(self.folder)
            is_junk = not format.JUNK_NAMES.isdisjoint(relative.parts)
            if path.is_file() and not (path.is_symlink() or is_junk):
                found.add(relative.as_posix())
        return sorted(found - {MAIN})

    @property
    def loaded(self) -> str:
        """The skill's text as the model gets it."""
        name, paths = self.text.name, ", ".join(self.paths[:50])
        text = f"The skill {name}:\n{self.text.body}"
        return f"{text}\nIts files, in {MOUNT}/{name}: {paths}" if paths else text


class Skills:
    def __init__(self, home: Path) -> None:
        self._home, self._copies = home, home / "cache" / "skills"

    def of(
        self,
        tx: sa.Connection,
        account: Account,
        classes: Collection[DataClass],
        copy: Callable[[sa.Connection, Version], Path | None] | None = None,
    ) -> dict[str, Skill]:
        """Return an account's skills. Personal ones override shared ones, and both built-ins."""
        if "skills" not in account.grants:
            return {}
        shared, _ = self.shared()
        grants = {*account.grants}
        found = {name: one for name, one in shared.items() if {"skill:*", f"skill:{name}"} & grants}
        for name, version in personal.current(tx, account).items():
            if version.data_class in classes:
                folder = (copy or self._copy)(tx, version)
                found[name] = Skill(_parse(version.text), version, folder)
        if "documents" in account.grants:
            for text in _built_in():
                found.setdefault(text.name, Skill(self._with_packs(text, account)))
        return found

    def without_copying(
        self, tx: sa.Connection, account: Account, classes: Collection[DataClass]
    ) -> dict[str, Skill] | None:
        """Return the same as `of`, or None if a skill's files would first have to be written."""
        try:
            return self.of(tx, account, classes, copy=self._existing_copy)
        except FileNotFoundError:
            return None

    def _existing_copy(self, tx: sa.Connection, version: Version) -> Path | None:
        return (self._copies / version.files_of).resolve(strict=True) if version.files_of else None

    def _with_packs(self, text: SkillText, account: Account) -> SkillText:
        """Add the person's brand packs to the pptx skill's description, for the model to see."""
        if text.name != "pptx" or not (packs := brands.granted(self._home, account.grants)):
            return text
        return replace(text, description=f"{text.description} Brand packs: {', '.join(packs)}.")

    def shared(self) -> tuple[dict[str, Skill], list[str]]:
        """Read the shared skills from disk. Return them, and the errors of the unusable ones."""
        found, problems = {}, []
        for path in sorted(operator_folder(self._home).glob(f"skills/[!.]*/{MAIN}")):
            try:
                text = _read(path, path.stat().st_ctime_ns)
                if text.name != path.parent.name:
                    raise Invalid(f"name: it must be the folder's, and is {text.name}.")
                found[text.name] = Skill(text, folder=path.parent)
            except (FreeholdError, OSError) as error:
                problems.append(f"skills/{path.parent.name}/{MAIN}: {error}")
        return found, problems

    def drop(self, versions: Iterable[Version]) -> None:
        for version in versions:
            shutil.rmtree(self._copies / version.id, ignore_errors=True)

    def drop_deleted(self, tx: sa.Connection) -> None:
        """Delete the cached files of versions that were deleted through another machine."""
        known = {*tx.scalars(sa.select(personal.versions.c.id))}
        for folder in self._copies.glob("[0-9a-f]*"):
            if folder.name not in known:
                shutil.rmtree(folder, ignore_errors=True)

    def _copy(self, tx: sa.Connection, version: Version) -> Path | None:
        """Write a version's files to the cache unless they are there, and return their folder."""
        if version.files_of is None:
            return None
        if not (folder := self._copies / version.files_of).exists():
            self._copies.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self._copies) as scratch:
                for name, content in personal.files_of(tx, version).items():
                    path = Path(scratch, "skill", name)
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_bytes(content)
                for path in Path(scratch).rglob("*"):
                    path.chmod(0o755)
                with suppress(OSError):  # Another thread was first.
                    Path(scratch, "skill").rename(folder)
        return folder


def summaries(skills: Mapping[str, Skill], *, names_only: bool = False) -> str:
    """Return the list of skills that ends a model's instructions."""
    lines = []
    for number, (name, skill) in enumerate(skills.items()):
        is_described = not names_only and number < _MAX_DESCRIBED
        description = skill.text.description[:_DESCRIPTION_CHARACTERS] if is_described else ""
        lines.append(f"- {name}: {description}".rstrip())
    return "\n".join([_HEADING, *lines]) if lines else ""


def listed_in(instructions: str) -> set[str]:
    """Return the names of the skills that `summaries` has listed in these instructions."""
    _, heading, lines = instructions.rpartition(_HEADING)
    return set(re.findall(r"^- ([a-z0-9-]+):", lines, re.MULTILINE)) if heading else set()


def mentioned(skills: Mapping[str, Skill], text: str) -> list[str]:
    """Return the skills that a text names, after $, / or @, or by a name that has a hyphen."""
    found = re.findall(r"(?<![\w/.@-])([$/@]?)([a-z0-9][a-z0-9-]*)(?![\w/])", text[:20_000].lower())
    names = (name for sign, name in found if name in skills and (sign or "-" in name))
    return list(dict.fromkeys(names))


_parse = lru_cache(maxsize=1024)(format.parse)


@cache
def _built_in() -> list[SkillText]:
    return [format.decode(path.read_bytes()) for path in sorted(_BUILT_IN.glob(f"*/{MAIN}"))]


@lru_cache(maxsize=1024)
def _read(path: Path, changed: int) -> SkillText:
    """Parse a SKILL.md. `changed` is only a part of the cache's key, so that edits are seen."""
    with path.open("rb") as file:
        return format.decode(file.read(4 * format.MAX_CHARACTERS + 4))
