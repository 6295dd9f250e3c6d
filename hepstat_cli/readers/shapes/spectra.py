"""Binned data for a fit of functions: counts, sums of weights, or points with errors."""

from collections.abc import Callable, Sequence

import msgspec
import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from hepstat_cli.errors import InputError, UsageError, listed, option
from hepstat_cli.numerics.arrays import Array, Index
from hepstat_cli.readers.files import InputFile
from hepstat_cli.readers.histogram import Histogram, warn_of_flow
from hepstat_cli.readers.shapes.point_errors import split_cells, take_errors, with_errors
from hepstat_cli.readers.templates.choice import Choice, Entry, choose
from hepstat_cli.readers.templates.naming import DEFAULT_ROLES, companions, has_companion_ending
from hepstat_cli.readers.templates.references import Reference, names_file
from hepstat_cli.readers.templates.sources import BinnedSource
from hepstat_cli.readers.text.matrix import read_matrix
from hepstat_cli.spec.parametric import OBSERVABLE, BinnedObservable, CountData, PointData, ShapeTemplate
from hepstat_cli.syntax.names import fold
from hepstat_cli.syntax.ranges import Window, gaps_in

SINGLE_CHANNEL = "channel"
# What a table of points calls its values, where nothing is called data.
_VALUES = ("y", "value", "count", "counts")
# Edges stored in single precision agree to this share of a bin.
_SAME_EDGE = 1e-4


class SpectrumOptions(Struct, frozen=True):
    """How to read binned data. `templates` are the names that template shapes take from the same file."""

    choice: Choice
    covariance: InputFile | None
    least_squares: bool
    templates: Sequence[str]


class Spectra:
    """The columns or histograms of one input."""

    def __init__(self, file: InputFile) -> None:
        self.file = file
        self.entries = BinnedSource().entries(file)
        # Those of the axes of the channels that have been read.
        self.titles: dict[str, str] = {}

    def data(
        self, reading: SpectrumOptions, window_of: Callable[[str], Window | None], name: str | None
    ) -> dict[str, CountData | PointData]:
        """The data of each channel in its window. Any `name` is what the channel will be called."""
        chosen = self._chosen(reading.choice)
        if reading.covariance and len(chosen) > 1:
            advice = "build each by itself, and combine them"
            raise UsageError(f"{option('data_covariance')} takes one channel", advice)
        entries = {entry.channel or SINGLE_CHANNEL: entry for entry in chosen}
        return {own: self._channel(entry, reading, window_of(name or own)) for own, entry in entries.items()}

    def template(self, name: str, channel: str) -> ShapeTemplate:
        """A column or histogram of this input, the channel's own if it has one."""
        found = [entry for entry in self.entries if entry.is_exactly(name)]
        found = [entry for entry in found if entry.channel == channel] or found
        if len(found) != 1:
            there = listed(dict.fromkeys(entry.path for entry in self.entries))
            raise UsageError(
                f"template({name}) must name one histogram", f"there are {there}", self.file.name
            )
        histogram = found[0].load(name)
        histogram.refuse_negative("a template")
        return ShapeTemplate(_edges(histogram), histogram.values)

    def _chosen(self, choice: Choice) -> list[Entry]:
        entries = [entry for entry in self.entries if not choice.ignores(entry)]
        if len(entries) == 1 and self.file.kind == "root" and not choice.data:
            return entries
        found = [part.nominal for part in choose(self.entries, choice, self.file.name, only_data=True)]
        found = found or [entry for entry in entries if fold(entry.name) in _VALUES]
        if not found and self.file.kind == "hepdata":
            found = [e for e in entries if e.holds == "numbers" and not has_companion_ending(e.name)]
        if not found or len({entry.channel for entry in found}) < len(found):
            there = listed(dict.fromkeys(entry.path for entry in found or entries))
            cause = f"name the data with {option('data')}, among {there}"
            raise InputError(cause, f"for events, give {option('observable')}", self.file.name)
        return found

    def _channel(
        self, entry: Entry, reading: SpectrumOptions, window: Window | None
    ) -> CountData | PointData:
        if entry.noun.startswith("TGraph"):
            from hepstat_cli.readers.root.objects import RootFile

            columns = msgspec.json.encode(RootFile(self.file).points(entry.path))
            table = Spectra(InputFile(entry.where, columns))
            reading = replace(reading, choice=Choice(ignore=reading.choice.ignore))
            (points,) = table.data(reading, lambda _: window, None).values()
            return points
        beside = {
            fold(each.name): each
            for each in self.entries
            if each.channel == entry.channel and each is not entry and not reading.choice.ignores(each)
        }
        stem, is_table = fold(entry.name), self.file.kind != "root"
        entry = split_cells(entry, beside, stem)
        if "x" in beside:
            beside["x"] = split_cells(beside["x"], beside, "x")
        in_y = take_errors(beside, [stem]) or take_errors(beside, ["", "y"] if is_table else [])
        in_x = take_errors(beside, ["x"] if is_table and "x" in beside else [])
        errors = in_y and in_y.above
        simulation = beside.pop(f"{stem}_staterr", None)
        positions = beside.pop("x", None) if is_table else None
        unused = [each for each in beside.values() if not any(map(each.is_exactly, reading.templates))]
        if reading.choice.data:
            # Beside data that are named, other columns are left out, but not what may be their errors.
            others = tuple(f"{name}_" for name in beside)
            unused = [
                e for e in unused if has_companion_ending(e.name) and not fold(e.name).startswith(others)
            ]
        if unused and is_table:
            name = unused[0].name
            advice = f"add {option('ignore', name)}, or make it a shape with 'template({name})'"
            raise InputError(f"{unused[0].where} has no part in a fit of functions", advice)
        is_measured = bool(errors or reading.covariance or reading.least_squares)
        histogram = entry.load(entry.name) if is_measured or simulation else entry.read()
        warn_of_flow([histogram] if simulation else [], [] if simulation else [histogram])
        self.titles[entry.channel or SINGLE_CHANNEL] = histogram.title
        values = np.array(histogram.values)
        variances = np.array(histogram.variances or histogram.values)
        if source := errors or simulation:
            sizes = np.array(source.load(entry.name).aligned_with(histogram).values)
            if np.abs(sizes).max() > 1e150:
                raise InputError("an error is larger than the limit of 1e150", place=source.where)
            variances = np.square(sizes)
        # HEPData gives bins to ratios and densities too. Only numbers of events are integrals over them.
        is_sampled = (
            positions and positions.holds == "positions" and stem not in ("data", "events", "observed")
        )
        if is_measured and positions and (histogram.edges is None or is_sampled):
            places = np.array(positions.load("x").values)
            kept = np.argsort(places, kind="stable")
            if window:
                kept = kept[
                    np.any([(places[kept] >= low) & (places[kept] <= high) for low, high in window], 0)
                ]
            if len(np.unique(places[kept])) < 2:
                raise InputError("the window holds fewer than two different points", place=entry.where)
            at, edges = places[kept].tolist(), None
            gaps = [(low, high) for low, high in gaps_in(window or []) if at[0] <= low and high <= at[-1]]
        else:
            kept, edges, gaps = _within(histogram, window)
            at = None
        # A gap is one bin, and takes the zero at the end.
        values, variances = np.append(values, 0.0)[kept], np.append(variances, 0.0)[kept]
        if not is_measured:
            return counts_of([BinnedObservable(OBSERVABLE, edges or [], gaps)], values, variances)
        if reading.covariance is None:
            sizes = np.sqrt(np.maximum(variances, 0))
            return with_errors(
                PointData(values.tolist(), at, edges, sizes.tolist(), gaps=gaps), in_y, in_x, kept
            )
        if errors:
            cause = f"{errors.where} and {option('data_covariance')} both give the errors"
            raise UsageError(cause, f"add {option('ignore', errors.name)}")
        labels = histogram.labels or [str(number) for number in range(len(histogram.values))]
        matrix = np.pad(read_matrix(reading.covariance, labels, "points"), (0, 1))[np.ix_(kept, kept)]
        return with_errors(
            PointData(values.tolist(), at, edges, None, matrix.tolist(), gaps=gaps), in_y, in_x, kept
        )


def counts_of(observables: list[BinnedObservable], sums: Array, variances: Array) -> CountData:
    """A histogram, which is weighted if its variances are not its contents."""
    is_plain = np.allclose(sums, variances, rtol=1e-6, atol=0)
    return CountData(observables, sums.tolist(), None if is_plain else variances.tolist())


def find_template(text: str, channel: str, own: Spectra | None) -> ShapeTemplate:
    """What template(TEXT) means: FILE:OBJECT, a file of one histogram, or a name in the input."""
    if not names_file(text):
        if own is None:
            raise UsageError(
                f"template({text}): beside events, a template is FILE:HISTOGRAM or a CSV of one column"
            )
        return own.template(text, channel)
    reference = Reference.parse(text)
    files = list(Reference(None, reference.pattern, None).files())
    if len(files) > 1:
        raise UsageError(f"template({text}) must name one file")
    spectra = Spectra(files[0])
    only = spectra.entries[0].path if len(spectra.entries) == 1 else "…"
    return spectra.template(reference.object or only, channel)


def _edges(histogram: Histogram) -> list[float]:
    if histogram.edges is None:
        raise InputError(
            "functions need bins that adjoin on one axis",
            "give rising columns low and high, a TH1, columns x and err for points, "
            f"or {option('observable')} for events",
            histogram.where,
        )
    return histogram.edges


def _within(histogram: Histogram, window: Window | None) -> tuple[Index, list[float], Window]:
    """The numbers of the bins in the window, with −1 for each gap; their edges; and the gaps."""
    edges = np.array(_edges(histogram))
    kept, bounds, pieces = [], [], []
    for low, high in window or [(edges[0], edges[-1])]:
        if high <= edges[0] or low >= edges[-1]:
            cause = f"the window {low:g}:{high:g} holds no bins"
            raise InputError(cause, f"they run from {edges[0]:g} to {edges[-1]:g}", histogram.where)
        ends = np.clip((low, high), edges[0], edges[-1])
        first, last = (int(np.abs(edges - end).argmin()) for end in ends)
        if first == last or np.abs(edges[[first, last]] - ends).max() > _SAME_EDGE * np.diff(edges).min():
            raise UsageError(
                f"{option('window', f'{low:g}:{high:g}')} cuts through a bin of {histogram.where}",
                f"the nearest edges are {edges[first]:.10g} and {edges[last]:.10g}",
            )
        kept += [-1, *range(first, last)]
        bounds += edges[first : last + 1].tolist()
        pieces.append((float(edges[first]), float(edges[last])))
    return np.array(kept[1:]), bounds, gaps_in(pieces)


def read_templates(file: InputFile, channels: Sequence[str]) -> list[CountData]:
    """The signal-free histograms of a spurious-signal test: a channel's only one, or its "background"."""
    entries = BinnedSource().entries(file)
    if len(channels) == 1 and len({entry.channel for entry in entries}) == 1:
        return [_template(entries, file.name)]
    found = []
    for channel in channels:
        own = [entry for entry in entries if fold(entry.channel) == fold(channel)]
        if not own:
            raise InputError(f"there is no template for channel {channel!r}", place=file.name)
        found.append(_template(own, file.name))
    return found


def _template(entries: Sequence[Entry], origin: str) -> CountData:
    attached = companions(entry.name for entry in entries)
    heads = [entry for entry in entries if fold(entry.name) not in attached]
    if len(heads) > 1:
        heads = [entry for entry in heads if DEFAULT_ROLES.get(fold(entry.name)) == "background"]
    if len(heads) != 1:
        raise InputError(
            f"any of {listed(e.name for e in entries)} could be the template", "call it 'background'", origin
        )
    histogram = heads[0].load(heads[0].name)
    if histogram.edges is None:
        raise InputError(
            "a template needs bins that adjoin", "give columns low and high, or a TH1", histogram.where
        )
    histogram.refuse_negative("a template")
    variances = histogram.variances
    for entry in entries:
        own = attached.get(fold(entry.name))
        if own and own.owner == heads[0].name and own.kind in ("err", "staterr"):
            variances = [error * error for error in entry.load(own.owner).values]
    # Whole numbers are unweighted events. Other contents without errors may be a smooth function.
    is_counts = all(value.is_integer() for value in histogram.values)
    variances = variances or (histogram.values if is_counts else None)
    return CountData([BinnedObservable(OBSERVABLE, histogram.axes[0])], histogram.values, variances)
