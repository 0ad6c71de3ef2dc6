"""Read whole workspaces for a backup or an export, from the home or else from the bucket."""

from collections.abc import Generator, Iterator
from functools import cached_property
from pathlib import Path

from freehold.cluster import presence
from freehold.library.stores import ObjectMissing, Stores
from freehold.machines import joining, records
from freehold.machines.bucket import WorkspaceBucket
from freehold.machines.manifest import Manifest
from freehold.store.archive import ArchiveEntry
from freehold.store.database import Database
from freehold.upkeep import objects, trees
from freehold.workspace.space import EVIDENCE

#: What is reported of a file that the bucket no longer has.
LOST = "it is lost or damaged in the bucket"

Walk = Iterator[tuple[ArchiveEntry, Iterator[bytes]]]


class WorkspaceReader:
    def __init__(self, home: Path, database: Database, stores: Stores) -> None:
        self._home, self._database = home, database
        self._bucket = WorkspaceBucket(home, database, lambda: stores)

    def folders(self) -> list[str]:
        """Return the name of every folder that may be a workspace, or a task's evidence."""
        if not self._uses_bucket:
            return sorted(path.name for path in self._home.glob("workspaces/*"))
        with self._database.reading() as tx:
            return [name + ending for name in records.names(tx) for ending in ("", EVIDENCE)]

    def walk(self, folder: str, top: str, report: trees.Report) -> Walk:
        """Yield a folder and all below it, under the name `top`."""
        if not self._uses_bucket:
            yield from trees.walk(self._home / "workspaces" / folder, top, report)
            return
        try:
            yield from self._walk_saved(folder, top, report)
        except ObjectMissing:
            report(top, LOST)

    @cached_property
    def _uses_bucket(self) -> bool:
        if self._database.is_sqlite:
            return False
        with self._database.reading() as tx:
            state = records.read_sharing(tx)
        is_elsewhere = state.only_home not in (None, presence.home_id(self._home))
        if is_elsewhere and joining.wants_to_join(self._home):
            raise joining.NotCopiedYet(state)
        return state.is_complete

    def _walk_saved(self, folder: str, top: str, report: trees.Report) -> Walk:
        name = folder.removesuffix(EVIDENCE)
        manifest = self._latest(name)
        for path, listed in [*manifest.tree.items()]:
            if path.partition("/")[0] != folder:
                continue
            if trees.is_too_long(shown := top + path.removeprefix(folder)):
                report(shown, "its path is too long")
            elif listed.kind in ("folder", "link"):
                yield ArchiveEntry(shown, listed.kind, 0, listed.mode, 0, listed.target), iter(())
            else:
                manifest = yield from self._file(name, manifest, path, shown, report)

    def _file(
        self, name: str, manifest: Manifest, path: str, shown: str, report: trees.Report
    ) -> Generator[tuple[ArchiveEntry, Iterator[bytes]], None, Manifest]:
        """Yield one file, and return the manifest to go on with. A run may save it meanwhile."""
        while (entry := manifest.tree.get(path)) and entry.kind in ("file", "twin"):
            entry = manifest.tree[entry.target or path]
            parts = map(bytes, self._bucket.content(name, manifest, entry))
            try:
                with objects.spooled(parts, self._home) as spooled:
                    changed = entry.modified_ns // 10**9
                    file = ArchiveEntry(shown, "file", spooled.size, entry.mode, changed)
                    yield file, spooled.chunks()
                break
            except ObjectMissing:
                earlier, manifest = manifest, self._latest(name)
                if manifest.id == earlier.id:
                    report(shown, LOST)
                    break
        return manifest

    def _latest(self, name: str) -> Manifest:
        manifest_id = self._manifest_id(name)
        while True:
            try:
                return self._bucket.manifest(name, manifest_id)
            except ObjectMissing:
                earlier, manifest_id = manifest_id, self._manifest_id(name)
                if manifest_id == earlier:
                    raise

    def _manifest_id(self, name: str) -> str | None:
        with self._database.reading() as tx:
            row = records.find(tx, name)
        return row.manifest if row else None
