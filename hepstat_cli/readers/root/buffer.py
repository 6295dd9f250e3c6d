"""The unpacked bytes of one key, and the objects in them, each decoded when it is first looked into.

ROOT writes an object where it is first pointed to, so objects nest as deep as their graph. Here a pointer
only notes where its object starts, and skips it by its length: decoding never follows a pointer.
"""

import struct
from typing import Any, Protocol

import numpy as np

from hepstat_cli.errors import InputError
from hepstat_cli.readers.root.container import DamageError, string_at

# Of one key. The largest published workspaces have some hundred thousand nodes, of about ten objects each.
MAX_OBJECTS = 10_000_000

# The bit that marks a length, the tag before a new class's name, and the bit that marks an earlier class.
HAS_LENGTH, _NEW_CLASS, _EARLIER_CLASS = 0x40000000, 0xFFFFFFFF, 0x80000000
_LONGEST_CLASS_NAME = 1024
# Objects up to so many bytes are decoded once for all their copies. Each template has one of its observable.
_LONGEST_SHARED = 1500
word_at = struct.Struct(">I").unpack_from
_frame_at = struct.Struct(">IH").unpack_from

Members = dict[str, Any]


class Classes(Protocol):
    """What a buffer needs to know of its file's classes."""

    def read(self, kind: str, buffer: "Buffer", at: int, members: Members) -> int:
        """Decode an object into `members`, and return where it ends."""

    def bases(self, kind: str) -> tuple[str, ...]:
        """Every class that it derives from, nearest first."""


class Stored:
    """An object of the class `kind`. Indexing gives a member: one of its own or of a base class.

    A member is a number, a string, a big-endian array, `None` or another `Stored`. A TNamed has `@name` and
    `@title`, and a collection of any class has `items`. Look into it only inside `reading`.
    """

    __slots__ = ("_members", "buffer", "end", "kind", "start")

    def __init__(self, buffer: "Buffer", kind: str, start: int, end: int, members: Members | None = None):
        self.buffer, self.kind, self.start, self.end, self._members = buffer, kind, start, end, members

    @property
    def members(self) -> Members:
        if self._members is None:
            self._members = self.buffer.decoded(self.kind, self.start, self.end)
        return self._members

    def __getitem__(self, name: str) -> Any:
        return self.members[name]

    def get(self, name: str, default: Any = None) -> Any:
        return self.members.get(name, default)

    @property
    def name(self) -> str:
        return str(self.members["@name"])

    @property
    def items(self) -> Any:
        """A list, an array or a dict."""
        return self.members["@items"]

    @property
    def bases(self) -> tuple[str, ...]:
        return self.buffer.classes.bases(self.kind)

    def is_a(self, kind: str) -> bool:
        return kind == self.kind or kind in self.bases


class Buffer:
    """Its methods take a position, and return what is there with the position after it."""

    def __init__(self, data: bytes, kind: str, header_size: int, classes: Classes) -> None:
        self.data, self.classes = data, classes
        # Pointers count from two bytes before the key's header, and 1 means the key's own object.
        self._origin = header_size + 2
        self.top_kind = kind
        self._pointed: dict[int, Stored] = {}
        self._class_names: dict[int, str] = {}
        self._shared: dict[tuple[str, bytes] | None, Members] = {}
        self._objects = 0
        # Nothing is decoded twice, so only overlapping objects can use up more bytes than there are.
        self._unread = len(data)

    def top(self) -> Stored:
        return Stored(self, self.top_kind, 0, len(self.data))

    def decoded(self, kind: str, start: int, end: int) -> Members:
        """An object's members. Pointers count from the key's start, so equal bytes are equal objects."""
        key = (kind, self.data[start:end]) if end - start <= _LONGEST_SHARED else None
        if (found := self._shared.get(key)) is None:
            self.count_objects(1)
            if self.classes.read(kind, self, start, found := Members()) != end:
                raise wrong_length(kind)
            if key:
                self._shared[key] = found
        return found

    def count_objects(self, count: int) -> None:
        self._objects += count
        if self._objects > MAX_OBJECTS:
            raise InputError(f"a {self.top_kind} holds more than the limit of {MAX_OBJECTS:,} objects")

    def _use(self, size: int) -> None:
        self._unread -= size
        if self._unread < 0:
            raise DamageError("a length is larger than its object")

    def frame(self, at: int) -> tuple[int, int, int | None]:
        """The version of an object, where its members start, and where it ends if it says so."""
        word, version = _frame_at(self.data, at)
        if not word & HAS_LENGTH:
            return word >> 16, at + 2, None
        return version, at + 6, at + 4 + (word ^ HAS_LENGTH)

    def end_of(self, at: int) -> int:
        """That of an object that must state its length."""
        (word,) = word_at(self.data, at)
        if not word & HAS_LENGTH or (end := at + 4 + (word ^ HAS_LENGTH)) > len(self.data):
            raise DamageError("a length is missing, or larger than its object")
        return int(end)

    def count(self, at: int) -> tuple[int, int]:
        """The number of objects or strings that follow."""
        return self.counted(word_at(self.data, at)[0]), at + 4

    def counted(self, count: int) -> int:
        """The same number, once it is known to be possible."""
        self._use(abs(count))
        self.count_objects(count)
        return count

    def string(self, at: int) -> tuple[str, int]:
        text, end = string_at(self.data, at)
        if end - at > 255:
            self._use(end - at)
        return text, end

    def array(self, at: int, dtype: np.dtype[Any], count: int) -> tuple[Any, int]:
        size = count * dtype.itemsize
        if count < 0 or at + size > len(self.data):
            raise DamageError("an array is longer than its object")
        self._use(size)
        return np.frombuffer(self.data, dtype, count, at), at + size

    def inline(self, kind: str, at: int) -> tuple[Stored, int]:
        """An object that starts with its length."""
        end = self.end_of(at)
        return Stored(self, kind, at, end), end

    def holding(self, items: Any) -> Stored:
        """A collection that is decoded already."""
        return Stored(self, "collection", 0, 0, {"@items": items})

    def pointer(self, at: int) -> tuple[Stored | None, int]:
        (word,) = word_at(self.data, at)
        if word & HAS_LENGTH:
            found = self._pointed.get(at) or self._object_at(at)
            return found, found.end
        if word <= 1:
            return (self._pointed.setdefault(-1, self.top()) if word else None), at + 4
        if not 0 <= (earlier := word - self._origin) < at:
            raise DamageError("a pointer leads nowhere")
        return self._pointed.get(earlier) or self._object_at(earlier), at + 4

    def pointers(self, at: int, count: int) -> tuple[list[Stored | None], int]:
        found = []
        for _ in range(count):
            each, at = self.pointer(at)
            found.append(each)
        return found, at

    def _object_at(self, at: int) -> Stored:
        end, (tag,) = self.end_of(at), word_at(self.data, at + 4)
        if tag == _NEW_CLASS:
            kind, start = self._class_name(at + 4), self.data.index(0, at + 8) + 1
        else:
            kind, start = self._class_name((tag ^ _EARLIER_CLASS) - self._origin), at + 8
        self._pointed[at] = found = Stored(self, kind, start, end)
        return found

    def _class_name(self, at: int) -> str:
        if at not in self._class_names:
            end = self.data.find(0, at + 4, at + _LONGEST_CLASS_NAME)
            if at < 0 or end < 0 or word_at(self.data, at)[0] != _NEW_CLASS:
                raise DamageError("a pointer names no class")
            self._class_names[at] = class_name(self.data[at + 4 : end].decode(errors="replace"))
        return self._class_names[at]


def class_name(written: str) -> str:
    """One spelling for each class: files have both `> >` and `>>`."""
    if not written.isprintable():
        raise DamageError("the name of a class is not text")
    return written.replace("const ", "").replace("std::", "").replace(" >", ">").replace(", ", ",").strip()


def wrong_length(kind: str) -> DamageError:
    return DamageError(f"a {kind[:50]} differs from its stated length")
