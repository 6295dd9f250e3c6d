"""A ROOT file as a container: its header, its directories of keys, and each key's unpacked bytes.

uproot can do this too, but importing it takes longer than most fits, and it unpacks a block without a bound.
"""

import struct
import warnings
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from hepstat_cli.errors import HepstatError, InputError
from hepstat_cli.readers.files import without_secrets

# ROOT itself cannot write a larger object: its lengths have 30 bits.
MAX_OBJECT_BYTES = 2**30

# After a version above these, positions in the file take eight bytes, and not four.
_LARGE_FILE, _LARGE_RECORD = 1_000_000, 1000
# fBEGIN, fEND, fNbytesName and fSeekInfo; fNbytesKeys and fSeekKeys; fSeekKey.
_HEADERS = struct.Struct(">8xii12xi5xi"), struct.Struct(">8xiq16xi5xq")
_DIRECTORIES = struct.Struct(">10xi12xi"), struct.Struct(">10xi20xq")
_KEYS = struct.Struct(">ihi4xHhi4x"), struct.Struct(">ihi4xHhq8x")
_BLOCK_HEADER = 9


class DamageError(Exception):
    """Bytes that contradict the format. `reading` names the place."""


@contextmanager
def reading(place: str, reason: str = "the ROOT file is damaged or unusual") -> Iterator[None]:
    """Turn whatever is raised inside into an input error. On damaged bytes that can be anything."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (HepstatError, MemoryError):
        raise
    except Exception as error:
        if isinstance(error, struct.error):
            cause = "an object ends early"
        elif isinstance(error, KeyError):
            cause = f"{error} is missing"
        else:
            cause = (without_secrets(str(error)).strip().splitlines() or [type(error).__name__])[0]
        shown = "".join(letter if letter.isprintable() else "?" for letter in cause[:100])
        raise InputError("cannot be read", f"{reason} ({shown})", place) from None


class Key(NamedTuple):
    """Where one object is stored. `packed_size` includes the `header_size`, and `size` does not."""

    kind: str
    name: str
    cycle: int
    position: int
    header_size: int
    packed_size: int
    size: int

    @property
    def is_directory(self) -> bool:
        return self.kind.startswith("TDirectory")


class Container:
    """`read` gives the bytes between two positions of the file, which has `size` bytes if that is known."""

    def __init__(self, read: Callable[[int, int], bytes], size: int | None, name: str) -> None:
        self._read, self._name, head = read, name, read(0, 64)
        header = _HEADERS[int.from_bytes(head[4:8]) >= _LARGE_FILE]
        begin, end, name_size, self._layouts_at = header.unpack_from(head)
        if size is not None and size < end:
            raise InputError(f"the ROOT file is truncated, to {size} of {end} bytes", place=name)
        self._size, self._top_at = size or end, begin + name_size

    def keys(self, directory: Key | None) -> list[Key]:
        """Those of a directory, or of the top one, with every cycle."""
        at = self._top_at if directory is None else directory.position + directory.header_size
        record = self._bytes(at, min(_DIRECTORIES[1].size, self._size - at))
        size, position = _DIRECTORIES[int.from_bytes(record[:2]) > _LARGE_RECORD].unpack_from(record)
        if not position and directory is None:
            advice = 'ROOT recovers what it can when it opens the file with "UPDATE"'
            raise InputError("the ROOT file was never closed, so it lists no objects", advice, self._name)
        if not position:
            return []
        listing, found = self._bytes(position, size), []
        start = key_at(listing, 0)[0].header_size
        at = start + 4
        for _ in range(int.from_bytes(listing[start:at])):
            key, at = key_at(listing, at)
            found.append(key)
        return found

    def key_at(self, position: int) -> Key:
        """A key that no directory lists, such as a basket's."""
        header_size = int.from_bytes(self._bytes(position + 14, 2))
        return key_at(self._bytes(position, header_size), 0)[0]._replace(position=position)

    def layouts_key(self) -> Key | None:
        """That of the list of streamer infos."""
        return self.key_at(self._layouts_at) if self._layouts_at else None

    def unpacked(self, key: Key) -> bytes:
        """An object's bytes. Each block, and all of them together, must unpack to the stated size."""
        if key.size > MAX_OBJECT_BYTES:
            cause = f"{key.name[:80]!r} unpacks to more than the limit of {MAX_OBJECT_BYTES >> 30} GiB"
            raise InputError(cause, place=self._name)
        packed = self._bytes(key.position + key.header_size, key.packed_size - key.header_size)
        if len(packed) >= key.size:
            return packed
        blocks, at, total = [], 0, 0
        while total < key.size and at < len(packed):
            start = at + _BLOCK_HEADER
            end = start + int.from_bytes(packed[at + 3 : at + 6], "little")
            if not (size := int.from_bytes(packed[at + 6 : start], "little")):
                break
            blocks.append((packed[at : at + 2], packed[start:end], size))
            at, total = end, total + size
        if total != key.size:
            raise DamageError("its compressed blocks do not add up to its size")
        return b"".join([_unpacked_block(*block) for block in blocks])

    def _bytes(self, position: int, size: int) -> bytes:
        if not 0 <= position <= position + size <= self._size or size > MAX_OBJECT_BYTES:
            raise DamageError("a record lies outside the file")
        return self._read(position, position + size)


def key_at(data: bytes, at: int) -> tuple[Key, int]:
    """A TKey, and where it ends."""
    numbers = _KEYS[int.from_bytes(data[at + 4 : at + 6]) > _LARGE_RECORD]
    packed_size, _, size, header_size, cycle, position = numbers.unpack_from(data, at)
    kind, at = string_at(data, at + numbers.size)
    name, at = string_at(data, at)
    return Key(kind, name, cycle, position, header_size, packed_size, size), string_at(data, at)[1]


def string_at(data: bytes, at: int) -> tuple[str, int]:
    """A TString, and where it ends."""
    size, start = data[at], at + 1
    if size == 255:
        size, start = int.from_bytes(data[start : start + 4]), start + 4
        if start + size > len(data):
            raise DamageError("a string is longer than its object")
    end = start + size
    return data[start:end].decode(errors="replace"), end


def _unpacked_block(algorithm: bytes, block: bytes, size: int) -> bytes:
    # Room for one more byte lets a stream reach its end, where its checksum is tested.
    if algorithm in (b"ZL", b"CS"):
        # ROOT's oldest algorithm is deflate without zlib's header.
        inflater = zlib.decompressobj(zlib.MAX_WBITS if algorithm == b"ZL" else -zlib.MAX_WBITS)
        found, is_whole = inflater.decompress(block, size + 1), inflater.eof
    elif algorithm == b"XZ":
        import lzma

        expander = lzma.LZMADecompressor(lzma.FORMAT_XZ, memlimit=MAX_OBJECT_BYTES)
        found, is_whole = expander.decompress(block, size + 1), expander.eof
    elif algorithm == b"ZS":
        import cramjam

        room = bytearray(size)
        is_whole, found = cramjam.zstd.decompress_into(block, room) == size, bytes(room)
    elif algorithm == b"L4":
        import cramjam
        import xxhash

        is_whole = xxhash.xxh64_digest(block[8:]) == block[:8]
        found = bytes(cramjam.lz4.decompress_block(block[8:], output_len=size)) if is_whole else b""
    else:
        raise DamageError("a block has an unknown compression")
    if len(found) != size or not is_whole:
        raise DamageError("a compressed block differs from its stated size or checksum")
    return found
