"""The yields of a fit as a paper prints them: samples by regions, after the fit and before it."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from hepstat_cli.document.results.fit import ChannelYields, FitResult, SampleYield, Yield
from hepstat_cli.errors import option
from hepstat_cli.report.table import ABSENT, Cell, Fixed, Label, Table, Uncertain, text_of
from hepstat_cli.spec.presentation import Presentation

Stage = Literal["postfit", "prefit", "in_gaps"]
BOTH: tuple[Stage, ...] = ("postfit", "prefit")
# By default a terminal gets only the totals of more regions, lest the parameters scroll away.
_MOST_ON_A_TERMINAL = 12
_MOST_TOTALS = 40
# Fewer events than this round to 0.00.
_NEGLIGIBLE = 0.005
UNKNOWN, BLINDED = "unknown", "blinded"


class _Region(Struct, frozen=True):
    """A channel, or one bin of it."""

    channel: ChannelYields
    label: str
    bin: int | None = None

    @property
    def counts(self) -> list[float | None]:
        return self.channel.data if self.bin is None else [self.channel.data[self.bin]]

    @property
    def state(self) -> str:
        """A word on what was not fitted."""
        unfitted = len(self.channel.unfitted) if self.bin is None else self.bin in self.channel.unfitted
        hidden = self.counts.count(None)
        part = "partly " * ((hidden or unfitted) < len(self.counts))
        return f"{part}{BLINDED if hidden else 'masked'}" if unfitted else ""

    @property
    def heading(self) -> Label:
        return Label(f"{self.label} ({self.state})" if self.state else self.label)

    @property
    def data(self) -> Cell:
        if None in self.counts:
            return BLINDED
        total = math.fsum(each or 0.0 for each in self.counts)
        # Histograms in single precision hold counts that are not quite whole.
        return round(total) if math.isclose(total, round(total), rel_tol=1e-7) and total < 1e7 else total

    def events(self, samples: Sequence[SampleYield], stage: Stage) -> Cell:
        """The sum of some of its samples. That of several needs their covariance."""
        found = [getattr(each, stage) for each in samples]
        if not found or (stage == "in_gaps" and not self.channel.total.in_gaps):
            return ABSENT
        if None in found:
            return UNKNOWN
        if self.bin is not None:
            (own,) = found
            assert isinstance(own, Yield)
            return Uncertain(own.bins[self.bin], own.bin_errors[self.bin])
        value, among = sum(each.value for each in found), self.channel.background_covariance
        if len(found) == 1:
            return Uncertain(value, found[0].error)
        if among is None or (matrix := getattr(among, stage, None)) is None:
            return value
        places = [among.samples.index(each.name) for each in samples]
        return Uncertain(value, math.sqrt(max(sum(matrix[i][j] for i in places for j in places), 0)))


def counted_channels(result: FitResult) -> list[ChannelYields]:
    """The channels whose bins add up to a yield, which the values of a function at points do not."""
    return [each for each in result.yields if each.positions is None]


def yields_table(result: FitResult, look: Presentation, stages: Sequence[Stage] = BOTH) -> Table:
    """A column for each channel. With only one, the stages stand side by side."""
    regions = [_Region(c, look.channels.get(c.name, c.name)) for c in counted_channels(result)]
    if "postfit" in stages and any(each.channel.total.in_gaps for each in regions):
        stages = [*stages, "in_gaps"]
    table = _table("Yields", regions, look, stages)
    return replace(table, digest=_totals(regions)) if len(regions) > _MOST_ON_A_TERMINAL else table


def bins_table(result: FitResult, look: Presentation) -> Table:
    """A column for each bin of each channel."""
    regions = []
    for channel in counted_channels(result):
        label, edges, count = look.channels.get(channel.name, channel.name), channel.edges, len(channel.data)
        for n in range(count):
            where = f"{edges[n]:.10g}–{edges[n + 1]:.10g}" if edges else f"[{n}]"
            regions.append(_Region(channel, f"{label} {where}" if count > 1 else label, n))
    return _table("Yields in each bin", regions, look, BOTH)


def _table(title: str, regions: list[_Region], look: Presentation, stages: Sequence[Stage]) -> Table:
    where = "Not fitted" if any(each.channel.unfitted for each in regions) else "In the gaps"
    titles: dict[Stage, str] = {"postfit": "After the fit", "prefit": "Before the fit", "in_gaps": where}
    lines, data = _lines(regions, look), [each.data for each in regions]
    by_name = [{sample.name: sample for sample in each.channel.samples} for each in regions]
    blocks: dict[str, list[list[Cell]]] = {}
    for stage in stages:
        block: list[list[Cell]] = [
            [
                label,
                *(
                    r.events([own[n] for n in names if n in own], stage)
                    for r, own in zip(regions, by_name, strict=True)
                ),
            ]
            for label, names in lines
        ]
        if len(lines) > 1:
            block.append(["Total", *(each.events([each.channel.total], stage) for each in regions)])
        # Functions whose yields are free have none before the fit.
        if len(stages) == 1 or stage == "postfit" or any(isinstance(c, Uncertain) for r in block for c in r):
            blocks[titles[stage]] = block
    headings = [each.heading for each in regions]
    records = [[stage, *row] for stage, block in blocks.items() for row in block]
    numbers = [
        [None if c in (ABSENT, UNKNOWN, BLINDED) else c for c in row]
        for row in (["", "Data", *data], *records)
    ]
    flat = Table(title, ["Stage", "Sample", *headings], numbers, keys=2)
    table = _side_by_side(blocks, regions[0]) if len(regions) == 1 else _stacked(blocks, headings, data)
    unknown = (each.reason for r in regions for each in r.channel.samples if each.postfit is None)
    notes = [f"Unknown, since {reason}." for reason in list(dict.fromkeys(filter(None, unknown)))[:3]]
    if any(each.state for each in regions):
        notes.append("Masked and blinded regions are predicted by the fit, and take no part in it.")
    return replace(table, title=title, notes=notes, role="summary", name="yields", flat=flat)


def _stacked(blocks: dict[str, list[list[Cell]]], headings: list[Label], data: list[Cell]) -> Table:
    rows: list[list[Cell]] = [["Data", *data]]
    rules = []
    for stage, block in blocks.items():
        rules.append(len(rows))
        rows.append([stage])
        rows += [[_indented(label), *map(_printed, cells, data)] for label, *cells in block]
    return Table("", ["Sample", *headings], rows, rules)


def _side_by_side(blocks: dict[str, list[list[Cell]]], region: _Region) -> Table:
    stages = sorted(blocks, key=lambda stage: stage != "Before the fit")
    rows: list[list[Cell]] = [
        [cells[0][0], *(_printed(each[1], region.data) for each in cells)]
        for cells in zip(*map(blocks.__getitem__, stages), strict=True)
    ]
    rows.append(["Data", *(region.data if stage.endswith("the fit") else None for stage in stages)])
    return Table("", [region.heading if region.state else "Sample", *stages], rows, [len(rows) - 1])


def _lines(regions: list[_Region], look: Presentation) -> list[tuple[str | Label, list[str]]]:
    """Each row's label and samples: the backgrounds from the top of the stack, their sum, the signals."""
    channels = {each.channel.name: each.channel for each in regions}.values()
    sizes, signals = dict[str, float](), set[str]()
    for sample in (sample for channel in channels for sample in channel.samples):
        known = sample.prefit or sample.postfit
        sizes[sample.name] = sizes.get(sample.name, 0) + (abs(known.value) if known else 0)
        signals |= {sample.name} if sample.signal else set()
    places = {name: place for place, name in enumerate(look.order)}
    backgrounds = sorted(sizes.keys() - signals, key=lambda n: (-places.get(n, len(places)), -sizes[n], n))
    # Only the covariance gives the error of a sum, and there is none for single bins or in older documents.
    can_add = regions[0].bin is None and all(
        each.background_covariance or sum(s.name not in signals for s in each.samples) < 2
        for each in channels
    )
    groups: dict[tuple[str, str], list[str]] = {}
    for name in [*backgrounds, *(name for name in sizes if name in signals)]:
        is_added = can_add and name not in signals
        groups.setdefault((look.samples.get(name, name), "" if is_added else name), []).append(name)
    uses = Counter(label for label, _ in groups)
    lines: list[tuple[str | Label, list[str]]] = [
        (Label(f"{label} ({name})" if name and uses[label] > 1 else label), names)
        for (label, name), names in groups.items()
    ]
    if signals and can_add and (count := len(lines) - len(signals)) > 1:
        lines.insert(count, ("Total background", backgrounds))
    return lines


def _indented(label: Cell) -> Cell:
    assert isinstance(label, str | Label)
    return type(label)(f"  {text_of(label)}")


def _printed(cell: Cell, data: Cell) -> Cell:
    """A negligible yield as a bound, if the data are counts. One without an error has three digits."""
    if not isinstance(cell, Uncertain) or not cell.value:
        return cell
    if cell.value > 0 and cell.value + cell.plus < _NEGLIGIBLE and not isinstance(data, float):
        return "<0.01"
    if not cell.plus and not math.isclose(float(f"{cell.value:.5g}"), cell.value, rel_tol=1e-12):
        return Fixed(cell.value, max(2 - math.floor(math.log10(abs(cell.value))), 0))
    return cell


def _totals(regions: list[_Region]) -> Table:
    rows: list[list[Cell]] = [
        [each.heading, each.data, *(each.events([each.channel.total], stage) for stage in BOTH[::-1])]
        for each in regions
    ]
    notes = (f"{option('table', 'yields')} gives every sample.",)
    columns = ["Channel", "Data", "Before the fit", "After the fit"]
    return Table("Yields", columns, rows, notes=notes, brief=_MOST_TOTALS)
