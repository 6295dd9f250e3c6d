"""A decoded TH1, TH2 or TH3 as a `Histogram`."""

import math
import re
from itertools import pairwise, product
from typing import Any, NamedTuple

import numpy as np

from hepstat_cli.errors import InputError
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.readers.histogram import Histogram, span
from hepstat_cli.readers.root.buffer import Stored
from hepstat_cli.readers.root.container import DamageError
from hepstat_cli.readers.root.titles import label_of_title

HISTOGRAM_CLASS = re.compile(r"TH[123][CSILFD]")
# TAxis::kCanExtend.
_CAN_EXTEND = 2


class BinnedAxis(NamedTuple):
    edges: list[float]
    # Empty if no bin has a label.
    labels: list[str]
    may_grow: bool
    title: str


class Histograms:
    """Those of one file. Most of them repeat an earlier one's axes, which are then not decoded again."""

    def __init__(self, file: str) -> None:
        self._file = file
        self._axes: dict[bytes, BinnedAxis] = {}

    def axes(self, found: Stored) -> list[BinnedAxis]:
        members, axes = found.members, []
        for name in ("fXaxis", "fYaxis", "fZaxis")[: int(found.kind[2])]:
            stored = members[name]
            written = stored.buffer.data[stored.start : stored.end]
            if (axis := self._axes.get(written)) is None:
                axis = _axis(stored, len(members["@items"]))
                # Labels are behind a pointer, which means something else in another histogram.
                if not axis.labels:
                    self._axes[written] = axis
            axes.append(axis)
        return axes

    def read(self, found: Stored, where: str, flow: bool = False) -> Histogram:
        axes, members = self.axes(found), found.members
        sums, squares = members["@items"], members["fSumw2"].items
        shape = [len(axis.edges) + 1 for axis in axes]
        if sums.size != math.prod(shape) or squares.size not in (0, sums.size):
            raise DamageError("its contents do not fit its axes")
        sums, squares = sums.astype(float), squares if squares.size else None
        if len(axes) > 1:
            sums = sums.reshape(shape, order="F")
            squares = None if squares is None else squares.reshape(shape, order="F")
        if members.get("fBuffer") is not None:
            sums, squares = _with_buffer(members["fBuffer"].astype(float), axes, sums, squares, where)
        inner = (slice(None) if flow else slice(1, -1),) * len(axes)
        values = sums[inner].ravel().tolist()
        # Sumw2 is checked where it is used: that of data is sometimes NaN.
        if not math.isfinite(sum(values)) and not (is_finite := np.isfinite(values)).all():
            raise InputError(f"{where}, bin {np.argmin(is_finite)}: not a finite number")
        labels = _labels(axes)
        return Histogram(
            where,
            values,
            None if squares is None else np.abs(squares[inner]).ravel().tolist(),
            () if labels and all(labels) and len(axes) == 1 else tuple([axis.edges for axis in axes]),
            labels,
            has_flow=bool(np.count_nonzero(sums) > len(values) - values.count(0.0)),
            lacks_sumw2=squares is None,
            file=self._file,
            title=axes[0].title if len(axes) == 1 else "",
        )


def _axis(axis: Stored, cells: int) -> BinnedAxis:
    count, edges = axis["fNbins"], axis["fXbins"].items
    if not 0 < count < cells or edges.size not in (0, count + 1):
        raise DamageError("its contents do not fit its axes")
    edges = edges.astype(float) if edges.size else np.linspace(axis["fXmin"], axis["fXmax"], count + 1)
    # ROOT lists labels in the order in which they were set, each with the number of its bin.
    stored = enumerate(axis["fLabels"].items if axis.get("fLabels") else (), 1)
    known = {each["@id"] or n: each.name for n, each in stored}
    labels = [known.get(n, "") for n in range(1, count + 1)] if known else []
    may_grow = bool(axis.get("fBits2", 0) & _CAN_EXTEND)
    return BinnedAxis(edges.tolist(), labels, may_grow, label_of_title(axis.get("@title") or ""))


def _labels(axes: list[BinnedAxis]) -> list[str] | None:
    """Each bin's label, or "" if it lacks one; `None` if no axis has any."""
    if not any(axis.labels for axis in axes):
        return None
    names = [axis.labels or [span(low, high) for low, high in pairwise(axis.edges)] for axis in axes]
    return [" × ".join(each) if all(each) else "" for each in product(*names)]


def _with_buffer(
    buffer: Array, axes: list[BinnedAxis], sums: Array, squares: Any, where: str
) -> tuple[Array, Any]:
    """Σw and Σw² with the entries that ROOT has buffered, and would fill in when the histogram is read."""
    # The buffer holds a count, which is negative once they are filled in, and then each weight and position.
    if not buffer.size or (count := int(buffer[0])) <= 0:
        return sums, squares
    weights, *positions = buffer[1 : 1 + count * (1 + sums.ndim)].reshape(count, -1).T
    places = []
    for (edges, _, may_grow, _), at in zip(axes, positions, strict=True):
        places.append(np.searchsorted(edges, at, side="right"))
        if edges[0] >= edges[-1] or (may_grow and not ((at >= edges[0]) & (at < edges[-1])).all()):
            raise InputError("its bins are yet to be chosen", "call BufferEmpty(1) before writing it", where)
    if squares is not None or (weights != 1).any():
        squares = np.abs(sums if squares is None else squares)
        np.add.at(squares, tuple(places), weights * weights)
    np.add.at(sums, tuple(places), weights)
    return sums, squares
