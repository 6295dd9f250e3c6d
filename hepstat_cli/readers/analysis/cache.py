"""Histograms kept between runs, under the digest of the file that they came from.

Nothing here is needed for a result: a record that cannot be read is made again, and one that cannot be
written is done without.
"""

import hashlib
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from hepstat_cli import __version__
from hepstat_cli.errors import InputError

# A file can change again within one tick of its clock and keep its times. The coarsest, FAT's, ticks in 2 s.
_SETTLED_NS = 2 * 10**9
_KEPT_DAYS = 90


def cache_folder() -> Path:
    """$HEPSTAT_CACHE, or else hepstat's folder among the user's caches."""
    if chosen := os.environ.get("HEPSTAT_CACHE"):
        return Path(chosen)
    # Unlike pathlib, os.path does not raise for a user without a home.
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "hepstat"  # noqa: PTH111


def signature(path: Path) -> tuple[int, ...]:
    """What any change of a file changes. The last is the time of that change, which no program can set."""
    try:
        status = path.stat()
    except OSError as error:
        raise InputError((error.strerror or "cannot be read").lower(), place=str(path)) from None
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class Cache:
    """Records by key, a file each. Without a folder it keeps nothing."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder and folder / "histograms"
        self._is_swept = False

    def read(self, key: tuple[str, ...], kind: Any) -> Any:
        """A record of the type `kind`, or `None`."""
        with suppress(OSError, msgspec.MsgspecError):
            if (path := self._path(key)) and (content := path.read_bytes())[:32] == _checksum(content[32:]):
                with suppress(OSError):
                    os.utime(path)
                return msgspec.msgpack.decode(content[32:], type=kind)
        return None

    def write(self, key: tuple[str, ...], record: object) -> None:
        """Replace a record in one step, so that runs side by side never see half of one."""
        if (path := self._path(key)) is None:
            return
        content, draft = msgspec.msgpack.encode(record), path.with_suffix(f".{os.urandom(6).hex()}")
        with suppress(OSError):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            try:
                draft.write_bytes(_checksum(content) + content)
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
        try:
            with path.open("rb") as stream:
                digest = hashlib.file_digest(stream, "sha256").hexdigest()
        except OSError as error:
            raise InputError((error.strerror or "cannot be read").lower(), place=str(path)) from None
        if is_settled:
            self.write(key, (state, digest))
        return digest

    def _path(self, key: tuple[str, ...]) -> Path | None:
        return (
            self._folder and self._folder / f"{_checksum(ascii((__version__, *key)).encode()).hex()}.record"
        )

    def _sweep(self, folder: Path) -> None:
        """Once in a run that writes, remove the records that no run has used for long."""
        if not self._is_swept:
            self._is_swept, oldest = True, time.time() - _KEPT_DAYS * 86400
            for each in folder.glob("*.record"):
                if each.stat().st_mtime < oldest:
                    each.unlink()


def _checksum(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()
