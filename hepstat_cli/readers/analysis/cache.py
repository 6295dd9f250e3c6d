"""Histograms kept between runs, under the digest of the file that they came from.

Nothing here is needed for a result: a record that cannot be read is made again, and one that cannot be
written is done without.

A histogram may be blinded after it has been cached. So each record is encrypted with the start of its file,
and tells nothing to anyone who cannot read that file anyway.
"""

import hashlib
import hmac
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from hepstat_cli import __version__
from hepstat_cli.errors import InputError

# A file can change again within one tick of its clock and keep its times. The coarsest, FAT's, ticks in 2 s.
_SETTLED_NS = 2 * 10**9
_KEPT_DAYS = 90
# So much of a file is its secret. That of a ROOT file includes a random UUID.
_SECRET_BYTES = 2**16


def cache_folder() -> Path:
    """$HEPSTAT_CACHE, or else hepstat's folder among the user's caches."""
    if chosen := os.environ.get("HEPSTAT_CACHE"):
        return Path(chosen)
    # Unlike pathlib, os.path does not raise for a user without a home.
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "hepstat"  # noqa: PTH111


def signature(path: Path) -> tuple[int, ...]:
    """What any change of a file changes. The last is the time of that change, which no program can set."""
    with _reading(path):
        status = path.stat()
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def secret_of(path: Path) -> bytes:
    """The key that encrypts a file's records."""
    with _reading(path), path.open("rb") as stream:
        return hashlib.blake2b(stream.read(_SECRET_BYTES)).digest()


class Cache:
    """Records by key, a file each. Without a folder it keeps nothing."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder and folder / "histograms"
        self._is_swept = False

    def read(self, key: tuple[str, ...], kind: Any, secret: bytes = b"") -> Any:
        """A record of the type `kind`, or `None`."""
        with suppress(OSError, msgspec.MsgspecError):
            if (path := self._path(key)) and (content := _decrypted(path.read_bytes(), secret)):
                with suppress(OSError):
                    os.utime(path)
                return msgspec.msgpack.decode(content, type=kind)
        return None

    def write(self, key: tuple[str, ...], record: object, secret: bytes = b"") -> None:
        """Replace a record in one step, so that runs side by side never see half of one."""
        if (path := self._path(key)) is None:
            return
        content, draft = msgspec.msgpack.encode(record), path.with_suffix(f".{os.urandom(6).hex()}")
        with suppress(OSError):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            try:
                draft.write_bytes(_encrypted(content, secret))
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)
            self._sweep(path.parent)

    def digest(self, path: Path, state: tuple[int, ...]) -> str:
        """The SHA-256 of a file with the signature `state`. It is not read again while it keeps that."""
        key = "digest", str(path.resolve())
        known: tuple[tuple[int, ...], str] | None = self.read(key, tuple[tuple[int, ...], str])
        if known and known[0] == state:
            return known[1]
        is_settled = time.time_ns() - state[-1] > _SETTLED_NS
        with _reading(path), path.open("rb") as stream:
            digest = hashlib.file_digest(stream, "sha256").hexdigest()
        if is_settled:
            self.write(key, (state, digest))
        return digest

    def _path(self, key: tuple[str, ...]) -> Path | None:
        name = hashlib.sha256(ascii((__version__, *key)).encode()).hexdigest()
        return self._folder and self._folder / f"{name}.record"

    def _sweep(self, folder: Path) -> None:
        """Once in a run that writes, remove the records that no run has used for long."""
        if not self._is_swept:
            self._is_swept, oldest = True, time.time() - _KEPT_DAYS * 86400
            for each in folder.glob("*.record"):
                if each.stat().st_mtime < oldest:
                    each.unlink()


def _encrypted(content: bytes, secret: bytes) -> bytes:
    """The content's HMAC, which is both checksum and nonce, and then the content in a stream cipher."""
    tag = hmac.digest(secret, content, "sha256")
    return tag + _ciphered(content, secret + tag)


def _decrypted(record: bytes, secret: bytes) -> bytes | None:
    tag = record[:32]
    content = _ciphered(record[32:], secret + tag)
    return content if hmac.digest(secret, content, "sha256") == tag else None


def _ciphered(content: bytes, seed: bytes) -> bytes:
    stream = hashlib.shake_256(seed).digest(len(content))
    return bytes(np.frombuffer(content, np.uint8) ^ np.frombuffer(stream, np.uint8))


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError((error.strerror or "cannot be read").lower(), place=str(path)) from None
