"""The classes that ROOT writes by hand-written code, so that no streamer info describes them.

Each function decodes an object into `members`, and returns where it ends.
"""

import struct
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from hepstat_cli.readers.root.buffer import Buffer, Members, word_at, wrong_length
from hepstat_cli.readers.root.container import DamageError, key_at

Streamer = Callable[[Buffer, int, Members], int]

# TObject::kIsReferenced, after which the number of a process follows.
_IS_REFERENCED = 0x10
_object_at = struct.Struct(">2xII").unpack_from
_errors_at = struct.Struct(">ddd").unpack_from
_element_at = struct.Struct(">i4xi").unpack_from
ARRAY_TYPES = {"C": "i1", "S": "i2", "I": "i4", "L": "i8", "L64": "i8", "F": "f4", "D": "f8"}


def _object(buffer: Buffer, at: int, members: Members) -> int:
    members["@id"], bits = _object_at(buffer.data, at)
    return at + (12 if bits & _IS_REFERENCED else 10)


def _named(buffer: Buffer, at: int, members: Members) -> int:
    members["@name"], at = buffer.string(_object(buffer, at + 6, members))
    members["@title"], at = buffer.string(at)
    return at


def _string(buffer: Buffer, at: int, members: Members) -> int:
    members["@name"], at = buffer.string(at)
    return at


def _object_string(buffer: Buffer, at: int, members: Members) -> int:
    return _string(buffer, _object(buffer, at + 6, members), members)


def _array(dtype: np.dtype[Any], buffer: Buffer, at: int, members: Members) -> int:
    members["@items"], at = buffer.array(at + 4, dtype, word_at(buffer.data, at)[0])
    return at


def _list(buffer: Buffer, at: int, members: Members) -> int:
    count, at = buffer.count(_object_string(buffer, at, members))
    members["@items"] = []
    for _ in range(count):
        item, at = buffer.pointer(at)
        members["@items"].append(item)
        # Each is followed by its option for drawing.
        at = buffer.string(at)[1]
    return at


def _object_array(buffer: Buffer, at: int, members: Members) -> int:
    count, at = buffer.count(_object_string(buffer, at, members))
    members["@items"], at = buffer.pointers(at + 4, count)
    return at


def _reference(buffer: Buffer, at: int, members: Members) -> int:
    return _object(buffer, at, members) + 2


def _date(buffer: Buffer, at: int, members: Members) -> int:
    return at + 4


def _streamer_info(buffer: Buffer, at: int, members: Members) -> int:
    at = _named(buffer, at + 6, members)
    members["checksum"], members["version"] = struct.unpack_from(">Ii", buffer.data, at)
    members["elements"], at = buffer.pointer(at + 8)
    return at


def _streamer_element(depth: int, buffer: Buffer, at: int, members: Members) -> int:
    """One that derives from TStreamerElement in `depth` steps. Only what decoding needs is kept."""
    end, inner = buffer.end_of(at), at + 6 * depth
    at = _named(buffer, inner + 6, members)
    members["code"], members["length"] = _element_at(buffer.data, at)
    members["type"] = buffer.string(at + 36)[0]
    members["rest"] = buffer.end_of(inner)
    return end


def _counted_element(buffer: Buffer, at: int, members: Members) -> int:
    end = _streamer_element(1, buffer, at, members)
    members["counter"] = buffer.string(members["rest"] + 4)[0]
    return end


def _basket(buffer: Buffer, at: int, members: Members) -> int:
    """One that is embedded in its branch, with entries of one size: a header, the same again, the entries."""
    key, at = key_at(buffer.data, at)
    entry_size, *_ = struct.unpack_from(">i", buffer.data, at + 6)
    # A negative size announces one more byte.
    at += 10 + (entry_size < 0)
    last, flag = struct.unpack_from(">4xiB", buffer.data, at)
    if flag % 10 != 2:
        raise DamageError("a branch of a dataset has entries of several sizes")
    size = last - key.header_size if flag > 10 else 0
    start = at + 9 + (key.header_size if flag > 10 else 0)
    members["@items"], at = buffer.array(start, np.dtype("u1"), size)
    return at


def _symmetric_matrix(number: str, buffer: Buffer, at: int, members: Members) -> int:
    at = buffer.classes.read(f"TMatrixTBase<{number}>", buffer, at, members)
    rows, dtype = max(members["fNrows"], 0), np.dtype(">f8" if number == "double" else ">f4")
    upper, at = buffer.array(at, dtype, rows * (rows + 1) // 2)
    matrix, places = np.empty((rows, rows)), np.triu_indices(rows)
    matrix[places] = matrix.T[places] = upper
    members["fElements"] = matrix.ravel()
    return at


def _linked_list(buffer: Buffer, at: int, members: Members) -> int:
    version, at, _ = buffer.frame(at)
    count, at = buffer.count(_object(buffer, at, members))
    members["@items"], at = buffer.pointers(at, count)
    return _string(buffer, at, members) if version in (2, 3) else at


def _shared_properties(kind: str, is_pointer: bool, buffer: Buffer, at: int, members: Members) -> int:
    members["@shared"], at = buffer.pointer(at) if is_pointer else buffer.inline(kind, at)
    return at


def _real_variable(buffer: Buffer, at: int, members: Members) -> int:
    version, at, end = buffer.frame(at)
    at = buffer.classes.read("RooAbsRealLValue", buffer, at, members)
    members["_error"], members["_asymErrLo"], members["_asymErrHi"] = _errors_at(buffer.data, at)
    members["_binning"], at = buffer.pointer(at + 24)
    if version >= 3:
        at = _shared_properties("RooRealVarSharedProperties", version == 3, buffer, at, members)
    if at != end:
        raise wrong_length("RooRealVar")
    return at


def _old_category(is_pointer: bool, buffer: Buffer, at: int, members: Members) -> int:
    at = buffer.classes.read("RooAbsCategoryLValue", buffer, at, members)
    return _shared_properties("RooCategorySharedProperties", is_pointer, buffer, at, members)


def _abstract_binning(base: Streamer, buffer: Buffer, at: int, members: Members) -> int:
    return buffer.end_of(base(buffer, at, members))


def _first_binning(buffer: Buffer, at: int, members: Members) -> int:
    at = buffer.classes.read("RooAbsBinning", buffer, at, members)
    members["_xlo"], members["_xhi"], members["_nbins"] = struct.unpack_from(">dd2xi", buffer.data, at)
    edges, at = buffer.inline("TList", at + 22)
    members["_boundaries"] = buffer.holding([each["_value"] for each in edges.items])
    return at


# Whole objects.
STREAMERS: dict[str, Streamer] = {
    "TObject": _object,
    "TNamed": _named,
    "TString": _string,
    "TObjString": _object_string,
    "TList": _list,
    "THashList": _list,
    "TSortedList": _list,
    "TObjArray": _object_array,
    "TRef": _reference,
    "TDatime": _date,
    "TBasket": _basket,
    "TStreamerInfo": _streamer_info,
    "TStreamerSTLstring": partial(_streamer_element, 2),
    "TStreamerBasicPointer": _counted_element,
    "RooLinkedList": _linked_list,
    "RooRealVar": _real_variable,
}
STREAMERS |= {f"TArray{end}": partial(_array, np.dtype(f">{code}")) for end, code in ARRAY_TYPES.items()}
STREAMERS |= {f"TMatrixTSym<{each}>": partial(_symmetric_matrix, each) for each in ("double", "float")}
STREAMERS |= {
    f"TStreamer{end}": partial(_streamer_element, 1)
    for end in ("Base", "BasicType", "Loop", "STL", "String", "Object", "ObjectPointer", "ObjectAny")
}
STREAMERS["TStreamerObjectAnyPointer"] = STREAMERS["TStreamerObjectAny"]

# What follows the frame in some versions. The others obey their streamer infos.
VERSIONS: dict[tuple[str, int], Streamer] = {
    ("RooCategory", 1): partial(_old_category, True),
    ("RooCategory", 2): partial(_old_category, False),
    ("RooAbsBinning", 1): partial(_abstract_binning, _object),
    ("RooAbsBinning", 2): partial(_abstract_binning, _named),
    ("RooBinning", 1): _first_binning,
}


def lacks_length(kind: str) -> bool:
    """Whether an object's first word could pass for its length, though it is not."""
    return kind.startswith(("TArray", "TMatrixTSym<")) or kind in ("TString", "TDatime")
