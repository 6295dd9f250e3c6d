"""Decoding any class by the streamer infos of its file, which list each version's members with their types.

A version's members become a plan once: a list of steps, in which a run of numbers is one step. Nothing from
the file is ever run or compiled. The codes of types are those of ROOT's TVirtualStreamerInfo::EReadWrite.
"""

import re
import struct
from collections.abc import Callable
from functools import lru_cache, partial
from itertools import groupby
from typing import Any

import numpy as np

from hepstat_cli.readers.root.buffer import (
    HAS_LENGTH,
    Buffer,
    Members,
    Stored,
    class_name,
    word_at,
    wrong_length,
)
from hepstat_cli.readers.root.common_classes import common_elements
from hepstat_cli.readers.root.container import Container, DamageError, Key
from hepstat_cli.readers.root.streamers import STREAMERS, VERSIONS, Streamer, lacks_length

Reader = Callable[[Buffer, int], tuple[Any, int]]

# The letter of `struct` for each code of a number. A Double32_t without a range is stored as a float.
_NUMBERS = dict(zip((1, 2, 3, 4, 5, 6, 8, 9, *range(11, 19)), "bhiqfidfBHIQIqQ?", strict=True))
_FIXED_ARRAY, _COUNTED_ARRAY, _C_STRING, _DOUBLE32, _TSTRING, _UNSTORED = 20, 40, 7, 9, 65, -1
_INLINE, _POINTERS, _FRAMED = (61, 62, 63, 66, 67, 68), (64, 69), (71, 300, 365, 500, 501, 85, 86, 87)
_NUMBER_NAMES = {
    name: np.dtype(f">{letter}")
    for letter, names in {
        "?": "bool,Bool_t",
        "b": "char,Char_t",
        "B": "unsigned char,UChar_t",
        "h": "short,Short_t",
        "H": "unsigned short,UShort_t",
        "i": "int,Int_t",
        "I": "unsigned int,unsigned,UInt_t",
        "q": "long,long long,Long_t,Long64_t",
        "Q": "unsigned long,unsigned long long,ULong_t,ULong64_t,size_t",
        "f": "float,Float_t,Double32_t",
        "d": "double,Double_t",
    }.items()
    for name in names.split(",")
}
_CONTAINER = re.compile(r"(vector|list|deque|(?:unordered_)?(?:multi)?(?:set|map))<(.*)>")
# In a container's version: its objects are stored member by member, and not one by one.
_MEMBERWISE = 0x4000
_MOST_BASES = 200


class Decoder:
    """The objects of one file."""

    def __init__(self, container: Container) -> None:
        self._container = container
        # The streamer infos of each class, by version and by checksum.
        self._infos: dict[str, dict[int, Stored]] = {}
        self._plans: dict[tuple[str, int], list[Streamer]] = {}
        self._streamers, self._readers = dict(STREAMERS), dict[str, Reader]()
        self._bases: dict[str, tuple[str, ...]] = {}
        if key := container.layouts_key():
            # uproot leaves room after this list, so it can end before its key does.
            self.read("TList", self.object(key).buffer, 0, listed := Members())
            for info in listed["@items"]:
                if info is not None and info.kind == "TStreamerInfo":
                    versions = self._infos.setdefault(class_name(info.name), {})
                    versions |= {info["version"]: info, info["checksum"]: info}

    def object(self, key: Key) -> Stored:
        return Buffer(self._container.unpacked(key), class_name(key.kind), key.header_size, self).top()

    def bases(self, kind: str) -> tuple[str, ...]:
        if kind not in self._bases:
            found = [kind]
            for each in found:
                elements = (e for info in self._infos.get(each, {}).values() for e in _elements(info))
                named = dict.fromkeys(class_name(e.name) for e in elements if e.kind == "TStreamerBase")
                found += [base for base in named if base not in found]
                if len(found) > _MOST_BASES:
                    raise DamageError(f"a class has more than {_MOST_BASES} bases")
            self._bases[kind] = tuple(found[1:])
        return self._bases[kind]

    def read(self, kind: str, buffer: Buffer, at: int, members: Members) -> int:
        if (streamer := self._streamers.get(kind)) is None:
            is_container = _CONTAINER.fullmatch(kind.removesuffix("*"))
            streamer = partial(self._container_object if is_container else self._by_info, kind)
            self._streamers[kind] = streamer
        return streamer(buffer, at, members)

    def _by_info(self, kind: str, buffer: Buffer, at: int, members: Members) -> int:
        version, at, end = buffer.frame(at)
        if not version and at != end:
            version, at = self._by_checksum(kind, buffer, at)
        if (plan := self._plans.get((kind, version))) is None:
            plan = self._plans[kind, version] = self._plan(kind, version)
        for step in plan:
            at = step(buffer, at, members)
        if at != end and end is not None:
            if at != _GIVEN_UP:
                raise wrong_length(kind)
            return end
        return at

    def _by_checksum(self, kind: str, buffer: Buffer, at: int) -> tuple[int, int]:
        """A class without a version is known by its checksum. A few have the version 0, and no checksum."""
        (checksum,) = word_at(buffer.data, at)
        versions = self._infos.get(kind, {})
        return (0, at) if 0 in versions and checksum not in versions else (checksum, at + 4)

    def _members_of(self, kind: str, version: int) -> list[Stored]:
        if info := self._infos.get(kind, {}).get(version):
            return [each for each in _elements(info) if each["code"] != _UNSTORED]
        if common := common_elements(kind, version, Buffer(b"", kind, 0, self)):
            return common
        raise DamageError(f"the file does not describe version {version} of {kind[:50]}")

    def _plan(self, kind: str, version: int) -> list[Streamer]:
        if old := VERSIONS.get((kind, version)):
            return [old]
        steps: list[Streamer] = []
        for are_numbers, run in groupby(self._members_of(kind, version), _is_number):
            if are_numbers:
                steps.append(_numbers(list(run)))
                continue
            for element in run:
                if (step := self._step(element)) is None:
                    # Its size is unknown, so the members after it cannot be found.
                    return [*steps, lambda *_: _GIVEN_UP]
                steps.append(step)
        return steps

    def _step(self, element: Stored) -> Streamer | None:
        name, code = element.name, element["code"]
        if element.kind == "TStreamerBase":
            if _has_no_data(base := class_name(name)):
                return lambda buffer, at, _: buffer.end_of(at)
            return self._streamers.get(base) or partial(self.read, base)
        if code - _COUNTED_ARRAY in _NUMBERS and not _has_range(element):
            return partial(_counted_array, name, element["counter"], _dtype(code - _COUNTED_ARRAY))
        if (reader := self._member_reader(element)) is None:
            return None

        def step(buffer: Buffer, at: int, members: Members) -> int:
            members[name], at = reader(buffer, at)
            return at

        return step

    def _member_reader(self, element: Stored) -> Reader | None:
        code, kind, length = element["code"], class_name(element["type"]), element["length"]
        single = code - _FIXED_ARRAY if length and code not in _FRAMED and code > _FIXED_ARRAY else code
        if code in _FRAMED:
            if kind == "string" and not length:
                return lambda buffer, at: (buffer.string(at + 6)[0], buffer.end_of(at))
            is_known = not length and _CONTAINER.fullmatch(kind.removesuffix("*"))
            return lambda buffer, at: buffer.inline(kind, at) if is_known else (None, buffer.end_of(at))
        if single in _NUMBERS and not _has_range(element):
            return lambda buffer, at: buffer.array(at, _dtype(single), length)
        if code == _C_STRING:
            return _c_string
        if single not in (*_INLINE, *_POINTERS, _TSTRING):
            return None
        reader = Buffer.pointer if single in _POINTERS else self._reader(kind.removesuffix("*"))
        if length:
            return lambda buffer, at: _several(reader, buffer, at, buffer.counted(length))
        return reader

    def _reader(self, kind: str) -> Reader:
        """How a value of a type is read where it is inside a container, or is a member and no container."""
        if kind not in self._readers:
            if kind in ("string", "TString"):
                self._readers[kind] = Buffer.string
            elif kind.endswith("*"):
                self._readers[kind] = Buffer.pointer
            elif kind in _NUMBER_NAMES:
                self._readers[kind] = partial(_number, _NUMBER_NAMES[kind])
            elif _CONTAINER.fullmatch(kind):
                self._readers[kind] = partial(self._objectwise, kind)
            else:
                self._readers[kind] = partial(self._inline, kind, lacks_length(kind))
        return self._readers[kind]

    def _inline(self, kind: str, is_bare: bool, buffer: Buffer, at: int) -> tuple[Stored, int]:
        if not is_bare and word_at(buffer.data, at)[0] & HAS_LENGTH:
            return buffer.inline(kind, at)
        members: Members = {}
        end = self.read(kind, buffer, at, members)
        return Stored(buffer, kind, at, end, members), end

    def _container_object(self, kind: str, buffer: Buffer, at: int, members: Members) -> int:
        version, start, end = buffer.frame(at)
        if end is None:
            # Behind a pointer, a container has no frame.
            members["@items"], end = self._objectwise(kind, buffer, at)
        elif kind.endswith("*") and not version & _MEMBERWISE:
            pointed, end = buffer.pointer(start)
            members["@items"] = pointed.items if pointed else []
        else:
            (members["@items"],), stop = self._containers(kind.removesuffix("*"), version, buffer, start, 1)
            # Some releases write empty columns after a count of 0.
            end = stop if len(members["@items"]) else end
        return end

    def _containers(self, kind: str, version: int, buffer: Buffer, at: int, count: int) -> tuple[Any, int]:
        """Several that share one frame."""
        if not version & _MEMBERWISE:
            return _several(self._reader(kind), buffer, at, count)
        inner, at = int.from_bytes(buffer.data[at : at + 2]), at + 2
        if not inner:
            inner, at = word_at(buffer.data, at)[0], at + 4
        return _several(partial(self._memberwise, kind, inner), buffer, at, count)

    def _objectwise(self, kind: str, buffer: Buffer, at: int) -> tuple[Any, int]:
        types = _held_types(kind)
        if len(types) == 1 and types[0] in _NUMBER_NAMES:
            return buffer.array(at + 4, _NUMBER_NAMES[types[0]], word_at(buffer.data, at)[0])
        count, at = buffer.count(at)
        if len(types) == 1:
            return _several(self._reader(types[0]), buffer, at, count)
        found = {}
        for _ in range(count):
            key, at = self._reader(types[0])(buffer, at)
            found[key], at = self._reader(types[1])(buffer, at)
        return found, at

    def _memberwise(self, kind: str, version: int, buffer: Buffer, at: int) -> tuple[Any, int]:
        types = _held_types(kind)
        count, at = buffer.count(at)
        if not count:
            return {} if len(types) == 2 else [], at
        if len(types) == 2 or types[0].startswith("pair<"):
            first, second = types if len(types) == 2 else _arguments(types[0][5:-1])
            keys, at = self._column(first, buffer, at, count)
            values, at = self._column(second, buffer, at, count)
            pairs = zip(keys, values, strict=True)
            return dict(pairs) if len(types) == 2 else list(map(list, pairs)), at
        rows: list[Members] = [{} for _ in range(count)]
        at = self._columns(types[0], version, buffer, at, rows)
        return [Stored(buffer, types[0], 0, 0, row) for row in rows], at

    def _column(self, kind: str, buffer: Buffer, at: int, count: int) -> tuple[list[Any], int]:
        if kind != "string" and not _CONTAINER.fullmatch(kind):
            return _several(self._reader(kind), buffer, at, count)
        version, at, _ = buffer.frame(at)
        return self._containers(kind, version, buffer, at, count)

    def _columns(self, kind: str, version: int, buffer: Buffer, at: int, rows: list[Members]) -> int:
        for element in self._members_of(kind, version):
            name, own = class_name(element.name), class_name(element["type"])
            if element.kind == "TStreamerBase" and name not in STREAMERS:
                at = self._columns(name, min(self._infos[name]), buffer, at, rows)
            elif element["code"] in _FRAMED:
                column, at = self._column(own, buffer, at, len(rows))
                for row, value in zip(rows, column, strict=True):
                    row[name] = value if own == "string" else buffer.holding(value)
            elif step := _numbers([element]) if _is_number(element) else self._step(element):
                for row in rows:
                    at = step(buffer, at, row)
            else:
                raise DamageError(f"{kind[:50]} has a member of an unknown type")
        return at


# Where an object ends whose last members cannot be decoded. It lies past the end of every buffer.
_GIVEN_UP = 2**62


def _elements(info: Stored) -> list[Stored]:
    return [each for each in info["elements"].items if each is not None]


def _has_no_data(base: str) -> bool:
    """Whether a base class only says how to draw or print, so that it can be skipped."""
    return base.startswith("TAtt") or base in ("RooPrintable", "RooAbsLValue", "RooAbsProxy", "RooDirItem")


def _has_range(element: Stored) -> bool:
    """Whether it is a Double32_t that is packed into the range that its comment gives."""
    return bool(element["code"] % _FIXED_ARRAY == _DOUBLE32 and re.search(r"\[[^]]*,", element["@title"]))


def _is_number(element: Stored) -> bool:
    return element["code"] in _NUMBERS and not element["length"] and not _has_range(element)


def _dtype(code: int) -> np.dtype[Any]:
    return np.dtype(f">{_NUMBERS[code]}")


def _numbers(elements: list[Stored]) -> Streamer:
    names = [each.name for each in elements]
    layout = struct.Struct(">" + "".join(_NUMBERS[each["code"]] for each in elements))
    unpack, size = layout.unpack_from, layout.size

    def step(buffer: Buffer, at: int, members: Members) -> int:
        members.update(zip(names, unpack(buffer.data, at), strict=True))
        return at + size

    return step


def _number(dtype: np.dtype[Any], buffer: Buffer, at: int) -> tuple[Any, int]:
    found, at = buffer.array(at, dtype, 1)
    return found.item(), at


def _counted_array(name: str, counter: str, dtype: Any, buffer: Buffer, at: int, members: Members) -> int:
    if not buffer.data[at]:
        members[name] = None
        return at + 1
    members[name], at = buffer.array(at + 1, dtype, members[counter])
    return at


def _c_string(buffer: Buffer, at: int) -> tuple[str, int]:
    letters, at = buffer.array(at + 4, np.dtype("u1"), word_at(buffer.data, at)[0])
    return letters.tobytes().decode(errors="replace"), at


def _several(reader: Reader, buffer: Buffer, at: int, count: int) -> tuple[list[Any], int]:
    found = []
    for _ in range(count):
        each, at = reader(buffer, at)
        found.append(each)
    return found, at


@lru_cache(maxsize=1000)
def _held_types(container: str) -> list[str]:
    """The type of its items, or those of a map's keys and values."""
    template, _, arguments = container.partition("<")
    return _arguments(arguments[:-1])[: 2 if template.endswith("map") else 1]


def _arguments(text: str) -> list[str]:
    """Those of a template, split at the commas outside any brackets."""
    found: list[str] = []
    for part in text.split(","):
        if found and found[-1].count("<") > found[-1].count(">"):
            found[-1] += f",{part}"
        else:
            found.append(part)
    return found
