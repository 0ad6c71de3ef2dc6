"""Brand packs: folders of templates, fonts and logos, each with a grant of its own."""

from collections.abc import Collection
from pathlib import Path

from freehold.home import operator_folder

MOUNT = "/assets"


def packs(home: Path) -> dict[str, Path]:
    paths = sorted(operator_folder(home).glob("assets/[!.]*"))
    return {path.name: path for path in paths if path.is_dir()}


def granted(home: Path, grants: Collection[str]) -> dict[str, Path]:
    return {name: path for name, path in packs(home).items() if f"assets:{name}" in grants}
