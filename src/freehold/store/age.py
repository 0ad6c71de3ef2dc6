"""Stream a file in the age format (c2sp.org/age), encrypted with a passphrase.

The ciphers are those of `cryptography`. Python's bindings of age itself take a passphrase only
together with the whole content in memory, so the header and the chunks are laid out here.
"""

import base64
import hmac
import io
import itertools
import re
import secrets
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt

from freehold.errors import FreeholdError, Invalid

SUFFIX = ".age"
MIN_PASSPHRASE = 8

_VERSION = b"age-encryption.org/v1"
_HEADER = re.compile(
    rb"(?P<signed>age-encryption\.org/v1\n"
    rb"-> scrypt (?P<salt>[A-Za-z0-9+/]{22}) (?P<work>[1-9][0-9]?)\n"
    rb"(?P<wrapped>[A-Za-z0-9+/]{43})\n"
    rb"---) (?P<mac>[A-Za-z0-9+/]{43})\n"
)
# These are powers of two. The first takes 256 MiB, and both are what the age program uses.
_WORK, _MAX_WORK = 18, 22
_CHUNK, _TAG, _NONCE = 64 << 10, 16, 16


def check_passphrase(passphrase: str) -> str:
    """Refuse a new passphrase that is too short, or that could not be typed at a prompt."""
    if len(passphrase.strip()) < MIN_PASSPHRASE or not passphrase.isprintable():
        raise Invalid(f"Choose a passphrase of at least {MIN_PASSPHRASE} characters, on one line.")
    return passphrase


def is_encrypted(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_VERSION)) == _VERSION


class Encryptor(io.RawIOBase):
    """Encrypts what is written to it. The file is complete only after `finish`."""

    def __init__(self, file: IO[bytes], passphrase: str) -> None:
        file_key, salt, nonce = (secrets.token_bytes(16) for _ in range(3))
        wrapped = _wrapping_cipher(passphrase, salt, _WORK).encrypt(bytes(12), file_key, None)
        header = b"%b\n-> scrypt %b %d\n%b\n---" % (_VERSION, _text(salt), _WORK, _text(wrapped))
        file.write(b"%b %b\n%b" % (header, _mac(file_key, header), nonce))
        self._file, self._cipher = file, _payload_cipher(file_key, nonce)
        self._pending, self._numbers = bytearray(), itertools.count()

    def write(self, data: Any) -> int:
        self._pending += data
        # A full chunk is held back, because the last one is marked and must not be empty.
        while len(self._pending) > _CHUNK:
            self._write_chunk(last=False)
        return len(data)

    def finish(self) -> None:
        self._write_chunk(last=True)

    def _write_chunk(self, *, last: bool) -> None:
        nonce = _chunk_nonce(next(self._numbers), last=last)
        self._file.write(self._cipher.encrypt(nonce, bytes(self._pending[:_CHUNK]), None))
        del self._pending[:_CHUNK]


class EncryptedFile:
    """A file whose passphrase has been checked. That is slow, so it is done once for all reads."""

    def __init__(self, path: Path, passphrase: str) -> None:
        self._path = path
        with path.open("rb") as file:
            start = file.read(200)
        header = _HEADER.match(start)
        if not header or int(header["work"]) > _MAX_WORK:
            raise FreeholdError(
                f"{path} is damaged or cut short, or was not encrypted with a passphrase."
            )
        wrapping = _wrapping_cipher(passphrase, _bytes(header["salt"]), int(header["work"]))
        try:
            file_key = wrapping.decrypt(bytes(12), _bytes(header["wrapped"]), None)
        except InvalidTag:
            raise FreeholdError(
                f"The passphrase is wrong, or the start of {path} is damaged."
            ) from None
        if not hmac.compare_digest(header["mac"], _mac(file_key, header["signed"])):
            raise FreeholdError(f"{path} is damaged: its header was altered.")
        self._payload_at = header.end() + _NONCE
        self._cipher = _payload_cipher(file_key, start[header.end() : self._payload_at])

    def open(self) -> IO[bytes]:
        """Return the content as a stream. Each chunk is verified before any of it is given."""
        return io.BufferedReader(_Stream(self._chunks()))

    def _chunks(self) -> Iterator[bytes]:
        with self._path.open("rb") as file:
            file.seek(self._payload_at)
            read = partial(file.read, _CHUNK + _TAG)
            chunk = read()
            for number in itertools.count():
                following = read()
                yield self._decrypt(chunk, number, last=not following)
                if not (chunk := following):
                    return

    def _decrypt(self, chunk: bytes, number: int, *, last: bool) -> bytes:
        try:
            return self._cipher.decrypt(_chunk_nonce(number, last=last), chunk, None)
        except InvalidTag:
            how = "is cut short, or damaged near its end" if last else "is damaged"
            raise FreeholdError(f"{self._path} {how}. Copy it again, whole.") from None


class _Stream(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._rest = chunks, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._rest:
            self._rest = memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size


def _wrapping_cipher(passphrase: str, salt: bytes, work: int) -> ChaCha20Poly1305:
    scrypt = Scrypt(_VERSION + b"/scrypt" + salt, length=32, n=1 << work, r=8, p=1)
    try:
        return ChaCha20Poly1305(scrypt.derive(passphrase.encode(errors="surrogateescape")))
    except MemoryError:
        needed = (1 << work) >> 10
        raise FreeholdError(f"Using the passphrase needs {needed} MiB of free memory.") from None


def _payload_cipher(file_key: bytes, nonce: bytes) -> ChaCha20Poly1305:
    return ChaCha20Poly1305(HKDF(SHA256(), 32, nonce, b"payload").derive(file_key))


def _mac(file_key: bytes, header: bytes) -> bytes:
    key = HKDF(SHA256(), 32, b"", b"header").derive(file_key)
    return _text(hmac.digest(key, header, "sha256"))


def _chunk_nonce(number: int, *, last: bool) -> bytes:
    return number.to_bytes(11) + bytes([last])


def _text(raw: bytes) -> bytes:
    return base64.b64encode(raw).rstrip(b"=")


def _bytes(text: bytes) -> bytes:
    return base64.b64decode(text + b"==")
