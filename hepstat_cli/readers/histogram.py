"""Binned contents as the readers hand them on, whatever they were read from."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise, product, repeat

from msgspec import Struct
from msgspec.structs import replace

from hepstat_cli import journal
from hepstat_cli.errors import InputError, listed, option
from hepstat_cli.spec.conventions import LARGEST_YIELD
from hepstat_cli.spec.presentation import Presentation

# Axes stored in single precision agree to this fraction of a bin's width.
_EDGE_TOLERANCE = 1e-4

Axes = tuple[list[float], ...]
# The contents at +1σ and −1σ; a side can be missing.
Sides = tuple[list[float] | None, list[float] | None]


class Histogram(Struct, frozen=True):
    """Contents without flow bins. `where` names the source in messages.

    `variances` is Σw², if known, and `error_squares` the square of an error that is stated apart from it.
    If that is asymmetric, `squares_below` has its lower side.
    `axes` has the edges of each axis, the last running fastest in `values`. `variations` holds the contents
    under each systematic, and `places` a table's line for each bin. `file` names a ROOT file, in
    which a bin can lack a label.
    """

    where: str
    values: list[float]
    variances: list[float] | None = None
    axes: Axes = ()
    labels: list[str] | None = None
    has_flow: bool = False
    variations: dict[str, Sides] = {}
    error_squares: list[float] | None = None
    places: list[int] | None = None
    squares_below: list[float] | None = None
    lacks_sumw2: bool = False
    file: str = ""
    # That of a single axis, for figures.
    title: str = ""

    @property
    def edges(self) -> list[float] | None:
        """The edges of a single numeric axis."""
        return self.axes[0] if len(self.axes) == 1 and all(map(math.isfinite, self.axes[0])) else None

    def bin_labels(self) -> list[str] | None:
        """Names for bins that `edges` cannot describe."""
        if (self.labels and all(self.labels)) or not self.axes or (self.edges and not self.labels):
            return self.labels
        spans = product(*([span(low, high) for low, high in pairwise(axis)] for axis in self.axes))
        labels = self.labels or repeat("")
        return [label or " × ".join(each) for each, label in zip(spans, labels, strict=False)]

    def mapped(self, change: Callable[[list[float]], list[float]]) -> "Histogram":
        """With a function applied to its contents, its squared errors and its variations."""
        keys = ("variances", "error_squares", "squares_below")
        squares = {key: change(old) for key in keys if (old := getattr(self, key))}
        varied = {k: (up and change(up), down and change(down)) for k, (up, down) in self.variations.items()}
        return replace(self, values=change(self.values), variations=varied, **squares)

    def aligned_with(self, other: "Histogram") -> "Histogram":
        """With its bins in the order of `other`'s. Another binning is refused."""
        if self.labels and other.labels:
            is_in_place = all(own in ("", its) for own, its in zip(self.labels, other.labels, strict=False))
            if not is_in_place or (self.file and len(self.labels) != len(other.labels)):
                return self._by_label(self.labels, other)
        if (own := len(self.values)) != len(other.values):
            raise InputError(f"{self.where} has {own} bins, but {other.where} has {len(other.values)}")
        if self.axes and other.axes and not same_axes(self.axes, other.axes):
            raise InputError(f"{self.where} and {other.where} have different bin edges")
        return self

    def _by_label(self, labels: list[str], other: "Histogram") -> "Histogram":
        """ROOT labels a bin when it is first filled, so a label that a TH1 lacks is an empty bin."""
        places, wanted = {label: n for n, label in enumerate(labels) if label}, other.labels or []
        is_lost = any(v for n, v in enumerate(self.values) if labels[n] == "")
        is_repeated = any(len({*each} - {""}) < len(each) - each.count("") for each in (labels, wanted))
        odd = places.keys() - wanted if self.file else places.keys() ^ wanted
        if is_lost or is_repeated or odd:
            advice = f"only one has {listed(sorted(odd))}" if odd else "give every bin a label of its own"
            raise InputError(f"{self.where} and {other.where} have different bin labels", advice)
        moved = self.mapped(lambda bins: [bins[places[each]] if each in places else 0.0 for each in wanted])
        return replace(moved, labels=wanted, axes=other.axes)

    def fault(self, index: int, cause: str, advice: str = "") -> InputError:
        """An error about one bin."""
        return InputError(cause, advice, f"{self.where}, bin {index}")

    def refuse_negative(self, what: str) -> None:
        """Refuse a negative content, which `what` cannot have."""
        if (least := min(self.values, default=0.0)) < 0:
            raise self.fault(self.values.index(least), f"{what} cannot be negative")

    def errors(self) -> list[float]:
        """√Σw² in each bin; empty if that is not known."""
        for index, variance in enumerate(self.variances or ()):
            if not math.isfinite(variance):
                raise self.fault(index, "the stored Sumw2 is not finite", f"see {option('no_mc_stat')}")
        return list(map(math.sqrt, self.variances or ()))

    def refuse_huge(self) -> None:
        """Refuse a content past the limit."""
        if abs(largest := max(self.values, key=abs, default=0.0)) > LARGEST_YIELD:
            raise self.fault(self.values.index(largest), f"larger than the limit of {LARGEST_YIELD:g}")


def aligned(histograms: Sequence[Histogram]) -> list[Histogram]:
    """All with the same bins, in the order of the one with the most labels."""
    like = max(histograms, key=lambda each: (sum(map(bool, each.labels or ())), bool(each.axes)))
    found = [each.aligned_with(like) for each in histograms]
    moved = [old for old, new in zip(histograms, found, strict=True) if new is not old]
    for bare in (each for each in histograms if moved and not each.labels):
        cause = f"{bare.where} has no bin labels, and {like.where} and {moved[0].where} differ in their order"
        raise InputError(cause, "label its bins")
    return [replace(each, labels=like.labels, axes=each.axes or like.axes) for each in found]


def axis_titles(by_channel: Mapping[str, Iterable[Histogram]]) -> Presentation:
    """For each channel, the first title among its histograms."""
    titles = {name: next((h.title for h in found if h.title), "") for name, found in by_channel.items()}
    return Presentation(axes={name: title for name, title in titles.items() if title})


def span(low: float, high: float) -> str:
    """The label of a bin."""
    return f"[{low:.8g}, {high:.8g})"


def total(parts: Iterable[Sequence[float]]) -> list[float]:
    """The sum in each bin."""
    return [sum(each) for each in zip(*parts, strict=True)]


def warn_of_flow(simulated: Iterable[Histogram], observed: Iterable[Histogram] = ()) -> None:
    """A warning for simulation with entries outside its bins, and one for data. They give no counts."""
    for histograms, of_data in ((simulated, False), (observed, True)):
        if places := listed(dict.fromkeys(each.where for each in histograms if each.has_flow), 6):
            cause = "entries below the first bin or above the last are left out"
            journal.warn("flow-bins", cause, places, of_data)


def same_axes(these: Axes, those: Axes) -> bool:
    """Whether all edges agree, to the precision with which they are stored."""
    if these == those:
        return True
    if list(map(len, these)) != list(map(len, those)):
        return False
    return all(
        abs(this[end] - that[end]) <= _EDGE_TOLERANCE * abs(this[index + 1] - this[index])
        for this, that in zip(these, those, strict=True)
        for index in range(len(this) - 1)
        for end in (index, index + 1)
    )
