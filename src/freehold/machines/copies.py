"""Bring this home's folder of a workspace up to date from the bucket, and save what changes in it.

A task's evidence goes with its workspace. All methods block.
"""

import errno
import fcntl
import hashlib
import json
import os
import re
import struct
import subprocess
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from freehold.cluster.node import Node
from freehold.errors import DiskFull, Unavailable
from freehold.home import MACHINE, write_atomically
from freehold.library.stores import ObjectMissing
from freehold.machines import records
from freehold.machines.bucket import WorkspaceBucket, new_object
from freehold.machines.manifest import ZEROS, Manifest, encoded
from freehold.machines.parallel import in_parallel
from freehold.machines.placing import NO_ROOM, Placing
from freehold.machines.records import HeldElsewhere
from freehold.machines.scanning import Scan, Stamps
from freehold.store.schema import Row
from freehold.workspace.files import Workspace
from freehold.workspace.space import EVIDENCE

#: A copy of what another home has is deleted once it has not been read for this long.
_COPY_SECONDS = 3600
_TRIES = 5
#: Other folders are scratch space, which stays on its machine.
_NAMED_AFTER_AN_ID = re.compile(r"[0-9a-f]{25}(\..+)?")


class Copies:
    def __init__(self, home: Path, node: Node, bucket: WorkspaceBucket) -> None:
        self.bucket = bucket
        self._node, self._database = node, node.database
        self._folder, self._states = home / "workspaces", home / MACHINE / "workspaces"
        self._lock_file = home / MACHINE / "workspaces.lock"
        #: The turn and the manifest that each copy was last made to match.
        self._matched: dict[str, tuple[str, str | None]] = {}

    def take(self, name: str) -> bool:
        """Hold a workspace, and make its folder here the real one. Return whether that changed."""
        node_id, home_id = self._node.id, self._node.home_id
        with self._locked(name):
            with self._database.writing() as tx:
                row = records.lock(tx, name)
                if other := records.holder_elsewhere(tx, name, home_id):
                    raise HeldElsewhere(other)
                is_real = self._is_real(name, row, records.read_sharing(tx).only_home)
                records.add_hold(tx, name, node_id)
                records.change_if_held(tx, name, node_id, home=home_id if is_real else None)
            if is_real:
                return False
            has_changed = self._place(name, row.manifest)
            if row.manifest:
                # After a power cut, a file that had not reached the disk would be saved as deleted.
                subprocess.run(["sync", "-f", self._folder], check=False)
            with self._database.writing() as tx:
                records.change_if_held(tx, name, node_id, home=home_id)
            return has_changed

    def save(self, name: str) -> None:
        """Send what has changed to the bucket, if this process holds the workspace."""
        with self._locked(name) as now_ns:
            with self._database.reading() as tx:
                row, holders = records.find(tx, name), records.holders(tx, name)
            if row and row.home == self._node.home_id and self._node.id in holders:
                self._save(name, row.manifest, now_ns)

    def release(self, name: str) -> None:
        self.save(name)
        with self._database.writing() as tx:
            records.release(tx, name, self._node.id)

    def detach(self, name: str) -> None:
        """Make the folder of a held workspace a mere copy, whose changes are never saved."""
        self.save(name)
        with self._database.writing() as tx:
            records.change_if_held(tx, name, self._node.id, home=None)

    def refresh(self, name: str) -> None:
        """Make the folder here show what was last saved, unless it is the real one."""
        with self._locked(name):
            for tries_left in reversed(range(_TRIES)):
                with self._database.reading() as tx:
                    row, only_home = records.find(tx, name), records.read_sharing(tx).only_home
                if self._is_real(name, row, only_home):
                    return
                version = (row.turn, row.manifest) if row else ("", None)
                with suppress(FileNotFoundError):
                    if row and self._matched.get(name) == version:
                        os.utime(self._states / name)
                        return
                try:
                    self._place(name, version[1])
                    self._matched[name] = version
                    return
                except ObjectMissing:  # Its holder may have saved it again meanwhile.
                    if not tries_left:
                        raise

    def delete_saved(self, name: str) -> None:
        with self._database.writing() as tx:
            records.delete(tx, name)
        for folder, object_ids in self.bucket.listing(name).items():
            self.bucket.delete(folder, object_ids)

    def delete_here(self, name: str) -> None:
        with self._locked(name):
            self._delete_here(name)

    def names_here(self) -> list[str]:
        found = (path.name for folder in (self._folder, self._states) for path in folder.glob("*"))
        names = {name.removesuffix(EVIDENCE) for name in found}
        return sorted(filter(_NAMED_AFTER_AN_ID.fullmatch, names))

    def drop_unneeded(self, in_use: Collection[str]) -> None:
        """Delete the folders of deleted workspaces, and old copies. All must be in the bucket."""
        self._matched.clear()
        for name in {*self.names_here()} - {*in_use}:
            with self._locked(name):
                with self._database.reading() as tx:
                    row = records.find(tx, name)
                if row is None or (row.home != self._node.home_id and self._is_old(name)):
                    self._delete_here(name)

    def _is_real(self, name: str, row: Row | None, only_home: str | None) -> bool:
        """Return whether the folder here is the workspace itself, or as good as that."""
        home_id, roots = self._node.home_id, [self._folder / top for top in _tops(name)]
        if row and row.manifest:
            return row.home == home_id and any(root.exists() for root in roots)
        if home_id in (only_home, row and row.home):
            return True
        return not any(_has_content(root) for root in roots)

    def _is_old(self, name: str) -> bool:
        try:
            return abs(time.time() - (self._states / name).stat().st_mtime) > _COPY_SECONDS
        except FileNotFoundError:
            return True

    def _place(self, name: str, manifest_id: str | None) -> bool:
        self._matched.pop(name, None)
        earlier, stamps = self._read_state(name)
        manifest = earlier if earlier.id == manifest_id else self.bucket.manifest(name, manifest_id)
        content_of = partial(self.bucket.content, name, manifest)
        placing = Placing(self._folder, manifest.tree, earlier.tree, stamps, content_of)
        try:
            placing.place_all(_tops(name))
        except OSError as error:
            if error.errno == errno.ENOSPC:
                raise DiskFull(NO_ROOM) from error
            reason = error.strerror
            raise Unavailable(f"The workspace cannot be copied here: {reason}.") from error
        self._write_state(name, manifest, placing.stamps)
        return placing.has_changed

    def _save(self, name: str, manifest_id: str | None, now_ns: int) -> None:
        saved, stamps = self._read_state(name)
        if saved.id != manifest_id:
            saved, stamps = Manifest(), {}
            with suppress(ObjectMissing):  # Then everything is sent again.
                saved = self.bucket.manifest(name, manifest_id)
        objects = dict(saved.objects)
        with in_parallel() as start:

            def keep(part: bytes) -> str:
                if (digest := hashlib.sha256(part).hexdigest()) not in objects:
                    objects[digest] = new_object()
                    start(partial(self.bucket.put, name, objects[digest], part))
                return digest

            scan = Scan(saved.tree, stamps, keep, now_ns)
            scan.add_all(self._folder, _tops(name))
        if saved.id == manifest_id and scan.tree == saved.tree:
            if scan.stamps != stamps:
                self._write_state(name, saved, scan.stamps)
            return
        used = {digest for entry in scan.tree.values() for digest in entry.parts} - {ZEROS}
        new = self.bucket.put_manifest(name, scan.tree, {one: objects[one] for one in used})
        sizes = {"bytes": scan.size.bytes, "entries": scan.size.entries}
        with self._database.writing() as tx:
            is_saved = records.change_if_held(
                tx, name, self._node.id, manifest=new.id, objects=len(new.all_objects), **sizes
            )
        if is_saved:
            self._write_state(name, new, scan.stamps)
        known = {*objects.values(), *saved.all_objects, *new.all_objects}
        unused = known - (new if is_saved else saved).all_objects
        with suppress(Unavailable):  # A later sweep of the bucket finds them.
            self.bucket.delete(self.bucket.folder_of(name), unused)

    def _delete_here(self, name: str) -> None:
        self._matched.pop(name, None)
        (self._states / name).unlink(missing_ok=True)
        for top in _tops(name):
            Workspace(self._folder / top).delete()

    def _read_state(self, name: str) -> tuple[Manifest, Stamps]:
        """Return what the folder held when it was last saved or placed. This only saves work."""
        try:
            manifest, stamps = json.loads((self._states / name).read_bytes())
            return Manifest.from_json(manifest), stamps
        except (OSError, ValueError):
            return Manifest(), {}

    def _write_state(self, name: str, manifest: Manifest, stamps: Stamps) -> None:
        with suppress(OSError):
            if manifest.id is None:
                (self._states / name).unlink()
                return
            self._states.mkdir(exist_ok=True)
            write_atomically(self._states / name, encoded([manifest.as_json(), stamps]))

    @contextmanager
    def _locked(self, name: str) -> Iterator[int]:
        """Keep this home's other threads and processes off a workspace. Yield the disk's time."""
        position = int.from_bytes(hashlib.sha256(name.encode()).digest()[:7])
        with self._lock_file.open("ab") as file:
            one_byte = struct.pack("hhqqi4x", fcntl.F_WRLCK, os.SEEK_SET, position, 1, 0)
            fcntl.fcntl(file, fcntl.F_OFD_SETLKW, one_byte)
            os.utime(file.fileno())
            yield os.fstat(file.fileno()).st_ctime_ns


def _tops(name: str) -> tuple[str, str]:
    return name, name + EVIDENCE


def _has_content(root: Path) -> bool:
    try:
        return any(root.iterdir())
    except OSError as error:
        return not isinstance(error, FileNotFoundError)
