"""The child process that downloads, and where needed converts, one artifact."""

import io
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from tqdm import tqdm

from freehold.models.local.artifacts import Artifact, Original, parts_of
from freehold.processes.child import Parent
from freehold.processes.download import DownloadFailed, build_once, download_files, refusal_status
from freehold.store.disk import Disk

#: Files smaller than this are not worth a progress bar.
_LARGE = 10 << 20


class _NoRoom(Exception):
    pass


def _build(parent: Parent, artifact: Artifact, folder: Path) -> Path:
    original = artifact.original
    if original and original.repository == artifact.repository:
        return _convert_original(parent, artifact, original, folder)
    try:
        return _fetch_published(parent, artifact, folder)
    except OSError as error:
        if not (original and refusal_status(error)):
            raise
        return _convert_original(parent, artifact, original, folder)


def _fetch_published(parent: Parent, artifact: Artifact, folder: Path) -> Path:
    def report(done: int, total: int) -> None:
        parent.report(done=earlier + done, total=max(earlier + total, whole))

    repository, bar, earlier, whole = artifact.repository or "", _bar(report), 0, 0
    if not artifact.file:
        download_files(repository, artifact.revision, None, folder, tqdm_class=bar)
        return folder
    _require_room(folder, size := (artifact.gigabytes or 0) * 1e9)
    first, *others = parts_of(artifact.file)
    whole = int(size) if others else 0
    for name in (first, *others):
        download_files(repository, artifact.revision, [name], folder, tqdm_class=bar)
        earlier += (folder / name).stat().st_size
    # The engine looks for the other parts beside the first, which is moved there last.
    for name, place in zip(others, parts_of(artifact.place)[1:], strict=True):
        (folder / name).replace(folder.parent / place)
    return folder / first


def _convert_original(parent: Parent, artifact: Artifact, original: Original, folder: Path) -> Path:
    from freehold.models.local.convert import convert  # It loads the engine and numpy.

    def report(done: int, _: int) -> None:
        if name.endswith(".safetensors"):
            parent.report(done=min(earlier + done, original.size), total=original.size)

    _require_room(folder, original.size + (artifact.gigabytes or 0) * 1e9)
    bar = _bar(report)
    for name in original.files:
        earlier = sum(path.stat().st_size for path in folder.glob("*.safetensors"))
        download_files(original.repository, original.revision, [name], folder, tqdm_class=bar)
    made = folder / "converted.gguf"
    convert(
        folder,
        made,
        original.quantisation,
        lambda done, total: parent.report(done=done, total=total, converting=True),
    )
    return made


def _bar(report: Callable[[int, int], None]) -> Any:
    class Reporter(tqdm):  # type: ignore[misc]
        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **options | {"file": io.StringIO(), "disable": False})

        def display(self, *args: object, **options: object) -> None:
            if self.total and self.total > _LARGE:
                report(int(self.n), int(self.total))

    return Reporter


def _require_room(folder: Path, needed: float) -> None:
    """Raise unless the disk has room. What an interrupted download left counts as room."""
    left = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    if (free := max(Disk.of(folder.parent).spare, 0) + left) < needed:
        raise _NoRoom(f"needs {needed / 1e9:.1f} GB of disk, and {free / 1e9:.1f} GB is free")


def main() -> None:
    parent = Parent()
    artifact, target = Artifact(**parent.orders["artifact"]), Path(parent.orders["target"])
    try:
        build_once(target, partial(_build, parent, artifact))
    except _NoRoom as shortage:
        parent.report(unobtainable=f"{artifact.title} {shortage}")
    except DownloadFailed as error:
        if status := error.refusal:
            parent.report(unobtainable=f"the model hub refused {artifact.title} (HTTP {status})")
        else:
            parent.report(failed=error.reason, is_transient=error.is_transient)


if __name__ == "__main__":
    main()
