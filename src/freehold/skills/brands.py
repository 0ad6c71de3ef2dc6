"""Brand packs: folders of templates, fonts and logos, each with a grant of its own."""

from collections.abc import Collection
from pathlib import Path

MOUNT = "/assets"


def packs(home: Path) -> dict[str, Path]:
    return {path.name: path for path in sorted((home / "assets").glob("[!.]*")) if path.is_dir()}


def granted(home: Path, grants: Collection[str]) -> dict[str, Path]:
    return {name: path for name, path in packs(home).items() if f"assets:{name}" in grants}
