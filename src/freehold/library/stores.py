"""Store files' bytes in a folder of the home or in S3 buckets, keyed by the file's id."""

import asyncio
import re
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path

import obstore
from obstore.exceptions import BaseError, GenericError
from obstore.store import LocalStore, S3Store

from freehold.errors import DiskFull, Outage, Service, Unavailable
from freehold.settings import Bucket, LibrarySettings
from freehold.store.disk import sync
from freehold.vault import Vault

FOLDER, MAIN = "folder", "s3"

_PART = 5 << 20
_PREFIX = "freehold"
#: A bucket's answers that blame the request or the settings, and so are no outage.
_REFUSED = re.compile(r"status code: (?!408|429)[34]|invalid peer certificate|without LOCATION")


class ObjectMissing(Unavailable):
    """The store answers, and has no such object."""


class Stores:
    """The configured stores. They use threads, as obstore's async calls can crash at exit."""

    def __init__(self, home: Path, settings: LibrarySettings, vault: Vault) -> None:
        self._folder = home / "library"
        self._stores: dict[str, LocalStore | S3Store] = {}
        self._stores[FOLDER] = LocalStore(self._folder, mkdir=True)
        buckets = {f"s3:{name}": (f"library.users.{name}", b) for name, b in settings.users.items()}
        if settings.s3:
            buckets[MAIN] = "library.s3", settings.s3
        for name, (key, bucket) in buckets.items():
            self._stores[name] = _s3(vault, key, bucket)
        self.names = list(self._stores)

    def choose(self, account_name: str | None) -> str:
        """Return the store for an account's new private file, or with None, for a shared file."""
        own = [f"s3:{account_name}"] if account_name else []
        return next(name for name in (*own, MAIN, FOLDER) if name in self._stores)

    async def put(self, store: str, key: str, source: Iterator[bytes]) -> None:
        await asyncio.to_thread(self.write, store, key, source)

    def write(self, store: str, key: str, source: Iterator[bytes] | bytes) -> None:
        with self._using(store) as objects:
            obstore.put(objects, key, source, chunk_size=_PART, max_concurrency=1)
            if store == FOLDER:
                sync(self._folder / key, self._folder)

    def read(self, store: str, key: str) -> Iterator[bytes]:
        """Yield a whole object in chunks. This blocks."""
        with self._using(store) as objects:
            yield from map(bytes, obstore.get(objects, key).stream(min_chunk_size=1 << 20))

    async def get(self, store: str, key: str, start: int, end: int) -> AsyncIterator[bytes]:
        """Return a stream of a byte range. A missing object raises here, before streaming."""
        with self._using(store) as objects:
            found = await asyncio.to_thread(
                obstore.get, objects, key, options={"range": (start, end)} if end else {}
            )

        async def chunks() -> AsyncIterator[bytes]:
            with self._using(store):
                stream = iter(found.stream(min_chunk_size=1 << 20))
                while (chunk := await asyncio.to_thread(next, stream, None)) is not None:
                    yield bytes(chunk)

        return chunks()

    async def delete(self, store: str, key: str) -> None:
        with self._using(store) as objects:
            with suppress(FileNotFoundError):
                await asyncio.to_thread(obstore.delete, objects, key)
            if store == FOLDER:
                for unfinished in await asyncio.to_thread(list, self._folder.glob(f"{key}#*")):
                    unfinished.unlink()

    async def keys(self, store: str) -> list[str]:
        """Return the keys of the library's files. Workspaces are in a folder beside them."""
        with self._using(store) as objects:
            found = await asyncio.to_thread(obstore.list_with_delimiter, objects)
            return [item["path"] for item in found["objects"]]

    def keys_under(self, store: str, folder: str) -> list[str]:
        """This blocks."""
        with self._using(store) as objects:
            return [item["path"] for item in obstore.list(objects, folder).collect()]

    def delete_all(self, store: str, keys: list[str]) -> None:
        """Delete many objects of a bucket in few requests. This blocks."""
        with self._using(store) as objects:
            obstore.delete(objects, keys)

    @contextmanager
    def _using(self, store: str) -> Iterator[LocalStore | S3Store]:
        if store not in self._stores:
            raise Unavailable(f"This file is in the store {store}, which is no longer configured.")
        try:
            yield self._stores[store]
        except (BaseError, OSError) as error:
            cause = str(error).partition("\n")[0][:300]
            if "No space left" in cause:
                message = "The disk that holds the library is full. Free some space."
                raise DiskFull(message) from error
            message = f"The library's store ({store}) failed: {cause}"
            is_transient = isinstance(error, GenericError) and not _REFUSED.search(str(error))
            if is_transient and store != FOLDER:
                raise Outage(message, Service("store", store)) from error
            kind = ObjectMissing if isinstance(error, FileNotFoundError) else Unavailable
            raise kind(message) from error


def _s3(vault: Vault, key: str, bucket: Bucket) -> S3Store:
    return S3Store(
        bucket.bucket,
        prefix=_PREFIX,
        endpoint=bucket.url,
        region=bucket.region,
        # Without credentials, obstore would ask a cloud's metadata service for them.
        access_key_id=vault.reveal(bucket.access_key, f"{key}.access_key"),
        secret_access_key=vault.reveal(bucket.secret_key, f"{key}.secret_key"),
        client_options={"allow_http": True, "timeout": timedelta(hours=1)},
        retry_config={"max_retries": 2, "retry_timeout": timedelta(seconds=20)},
    )
