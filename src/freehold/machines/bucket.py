"""Keep workspaces in the bucket, encrypted, each in a folder of its own.

An object's name is random and is used once. So an object that a manifest has dropped is never
needed again, and even a process that has stalled for long can safely delete it.
"""

import hashlib
import json
import secrets
import zlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from functools import cached_property
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from freehold.library.stores import MAIN, ObjectMissing, Stores
from freehold.machines import records
from freehold.machines.manifest import PART_BYTES, ZEROS, Entry, Manifest, Tree, encoded
from freehold.store.database import Database

_NONCE_BYTES = 12


def new_object() -> str:
    return secrets.token_hex(12)


class WorkspaceBucket:
    """All its methods block."""

    def __init__(self, home: Path, database: Database, stores: Callable[[], Stores]) -> None:
        self._home, self._database, self._stores = home, database, stores

    def folder_of(self, name: str) -> str:
        return f"{self._top}/{hashlib.sha256(name.encode()).hexdigest()[:32]}"

    def put(self, name: str, object_id: str, content: bytes) -> None:
        key, nonce = f"{self.folder_of(name)}/{object_id}", secrets.token_bytes(_NONCE_BYTES)
        self._stores().write(MAIN, key, nonce + self._cipher.encrypt(nonce, content, key.encode()))

    def get(self, name: str, object_id: str) -> bytes:
        key = f"{self.folder_of(name)}/{object_id}"
        try:
            raw = b"".join(self._stores().read(MAIN, key))
            return self._cipher.decrypt(raw[:_NONCE_BYTES], raw[_NONCE_BYTES:], key.encode())
        except (ObjectMissing, InvalidTag, ValueError) as error:
            problem = f"A part of this workspace is lost or damaged in the bucket ({key})."
            raise ObjectMissing(problem) from error

    def put_manifest(self, name: str, tree: Tree, objects: dict[str, str]) -> Manifest:
        if not tree:
            return Manifest()
        manifest = Manifest(object_id := new_object(), tree, objects)
        self.put(name, object_id, zlib.compress(encoded(manifest.as_json()), 1))
        return manifest

    def manifest(self, name: str, object_id: str | None) -> Manifest:
        if object_id is None:
            return Manifest()
        return Manifest.from_json(json.loads(zlib.decompress(self.get(name, object_id))))

    def content(self, name: str, manifest: Manifest, entry: Entry) -> Iterator[bytes | int]:
        """Yield each part of a file, or for a part that is all zeros, their number."""
        for number, digest in enumerate(entry.parts):
            if digest == ZEROS:
                yield min(PART_BYTES, entry.size - number * PART_BYTES)
            else:
                yield self.get(name, manifest.objects[digest])

    def listing(self, name: str | None = None) -> dict[str, set[str]]:
        """Return the objects in one workspace's folder or in all, by their folders."""
        found = defaultdict[str, set[str]](set)
        for key in self._stores().keys_under(MAIN, self.folder_of(name) if name else self._top):
            folder, _, object_id = key.rpartition("/")
            found[folder].add(object_id)
        return found

    def delete(self, folder: str, object_ids: Collection[str]) -> None:
        if object_ids:
            self._stores().delete_all(MAIN, [f"{folder}/{one}" for one in object_ids])

    @cached_property
    def _top(self) -> str:
        with self._database.reading() as tx:
            folder = records.read_sharing(tx).bucket_folder
        assert folder, "Without a folder, a sweep would take the library's files for its own."
        return folder

    @cached_property
    def _cipher(self) -> AESGCM:
        # The ledger's key is the one that never changes.
        ledger_key = (self._home / "ledger.key").read_bytes()
        return AESGCM(hashlib.sha256(b"workspaces" + ledger_key).digest())
