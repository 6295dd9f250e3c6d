"""A grid of signals from a table with a row for each point and bin."""

import math
import re
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from hepstat_cli.errors import InputError, in_option, listed, option
from hepstat_cli.readers.files import InputFile
from hepstat_cli.readers.points.cross_sections import NAME_COLUMNS, coordinate, refuse_mixed
from hepstat_cli.readers.templates.build import build_workspace, load
from hepstat_cli.readers.templates.choice import Choice, choose
from hepstat_cli.readers.templates.columns import table_entries
from hepstat_cli.readers.templates.doubts import TemplateRules
from hepstat_cli.readers.templates.naming import DEFAULT_ROLES, LABELS, companions, has_companion_ending
from hepstat_cli.readers.text.rows import Row
from hepstat_cli.readers.text.table import TextTable, read_table
from hepstat_cli.spec.conventions import POI
from hepstat_cli.spec.grid import SignalGrid, Values, point_name
from hepstat_cli.spec.workspace import Channel, Lumi, Modifier, NormFactor, Workspace
from hepstat_cli.syntax.names import fold, require_matching

_ERROR_WORDS = {"err", "error", "unc", "uncertainty", "stat", "syst"}


def read_signal_grid(
    file: InputFile, background: Workspace, axes: Sequence[str], rules: TemplateRules
) -> SignalGrid:
    """Columns follow the naming rule for one sample, `signal`. `axes`, or all others, tell points apart."""
    pois = background.config.pois or (POI,)
    for sample in (sample for channel in background.channels for sample in channel.samples):
        if any(modifier.name in pois for modifier in sample.modifiers):
            cause = f"the model has a signal already, {sample.name!r}"
            raise InputError(cause, "give only a background", file.name)
    table = _SignalTable(read_table(file), background.with_config(background.config.with_pois(pois)), axes)
    models = [(name, values, table.model(rows, name, rules)) for name, values, rows in table.points()]
    return SignalGrid.of(table.background, models)


class _SignalTable:
    def __init__(self, table: TextTable, background: Workspace, axes: Sequence[str]) -> None:
        self.table, self.background = table, background
        signal = table.column("signal", "sig")
        self.labels = {name: table.find(name) for name in LABELS}
        self.named = table.find(*NAME_COLUMNS)
        attached = {key for key, own in companions(table.names).items() if own.owner == table.names[signal]}
        self.yields = [signal, *(n for n, name in enumerate(table.names) if fold(name) in attached)]
        taken = {*self.yields, *self.labels.values(), self.named}
        self.coordinates = _axes(
            table, [n for n, name in enumerate(table.header) if name and n not in taken], axes
        )
        if self.named is None and not self.coordinates:
            raise table.header_fault("no column says which point a row belongs to", "add 'point', or a mass")
        if self.labels["channel"] is None and len(background.channels) > 1:
            raise table.header_fault("the model has several channels, so a column 'channel' is needed")
        # The first POI scales the signal. So does a luminosity error, as it does the backgrounds.
        lumi = {m for c in background.channels for s in c.samples for m in s.modifiers if isinstance(m, Lumi)}
        self.common: list[Modifier] = [NormFactor(background.config.pois[0]), *lumi]

    def points(self) -> Iterator[tuple[str, Values, list[Row]]]:
        """In the order in which they first appear."""
        table, found = self.table, dict[str, tuple[Values, list[Row]]]()
        for row in table.rows:
            values = {table.header[column]: coordinate(table, row, column) for column in self.coordinates}
            name = point_name(values)
            if self.named is not None and not (name := row.cells[self.named]):
                raise table.fault(row, self.named, "no value", "name the point in every row")
            known, rows = found.setdefault(name, (values, []))
            if varying := [n for n in self.coordinates if values[table.header[n]] != known[table.header[n]]]:
                cause = f"it varies within point {name!r}, but is not of the form signal_…"
                raise table.fault(row, varying[0], cause)
            rows.append(row)
        return ((name, values, rows) for name, (values, rows) in found.items())

    def model(self, rows: list[Row], point: str, rules: TemplateRules) -> Workspace:
        """The background with one point's signal. A channel without rows has none."""
        channels = {fold(channel.name): channel for channel in self.background.channels}
        grouped: dict[str, list[Row]] = {}
        for row in rows:
            column = self.labels["channel"]
            key = next(iter(channels)) if column is None else fold(row.cells[column])
            if column is not None and key not in channels:
                advice = f"it has {listed(channel.name for channel in channels.values())}"
                raise self.table.fault(row, column, f"the model has no channel {row.cells[column]!r}", advice)
            grouped.setdefault(key, []).append(row)
        entries = []
        for key, some in grouped.items():
            yields = self.table.subset(self._ordered(some, channels[key], point), self.yields)
            entries += table_entries(yields, channels[key].name)
        signals = build_workspace(
            load(choose(entries, Choice(), self.table.name), rules), self.table.name, rules
        )
        for signal in signals.channels:
            channel = channels[key := fold(signal.name)]
            # The first modifier is the default POI, whose place the model's own takes.
            added = [replace(each, modifiers=self.common + each.modifiers[1:]) for each in signal.samples]
            channels[key] = replace(channel, samples=channel.samples + added)
        config = self.background.config.updated(*signals.config.parameters)
        return replace(self.background, channels=list(channels.values())).with_config(config)

    def _ordered(self, rows: list[Row], channel: Channel, point: str) -> list[Row]:
        """The rows in the order of the channel's bins: by label, by edge, by number, or as they stand."""
        table, where = self.table, f"{self.table.name}: line {rows[0].line}: point {point!r}"
        if len(rows) != channel.bins:
            cause = f"{len(rows)} rows for the {channel.bins} bins of channel {channel.name!r}"
            raise InputError(f"{where} has {cause}")
        if (low := self.labels["low"]) is not None and channel.edges:
            rows = sorted(rows, key=lambda row: table.number(row, low))
            tolerance = 1e-4 * min(b - a for a, b in zip(channel.edges, channel.edges[1:], strict=False))
            for row, edge in zip(rows, channel.edges, strict=False):
                if not math.isclose(table.number(row, low), edge, abs_tol=tolerance):
                    raise table.fault(row, low, f"the model's bin starts at {edge:g}")
            return rows
        if (column := self.labels["bin"]) is None:
            return rows
        by_label = {fold(row.cells[column]).removesuffix(".0"): row for row in rows}
        for labels in (channel.labels or (), range(channel.bins), range(1, channel.bins + 1)):
            keys = [fold(str(label)).removesuffix(".0") for label in labels]
            if set(keys) == by_label.keys():
                return [by_label[key] for key in keys]
        known = f"{listed(channel.labels, 4)}, or " if channel.labels else ""
        cause = f"the bins of channel {channel.name!r} must be {known}numbered from 0 or 1, each once"
        raise InputError(cause, place=where)


def _axes(table: TextTable, columns: list[int], patterns: Sequence[str]) -> list[int]:
    """Those of the columns that say which point a row is. Without `patterns`, each must tell points apart."""
    for name in (table.names[column] for column in columns):
        words = set(re.split(r"[\W_]+", fold(name)))
        if fold(name) in DEFAULT_ROLES or has_companion_ending(name) or words & _ERROR_WORDS:
            raise table.header_fault(
                f"column {name!r} has no role", "name it like signal_err or signal_NAMEUp"
            )
    with in_option("axes"):
        chosen = require_matching(patterns, [table.names[n] for n in columns], "column", table.name)
    # Words can name the points, if no other column does.
    others = [column for column in columns if not table.holds_remarks(column)]
    usual = others if others or table.find(*NAME_COLUMNS) is not None else columns[:1]
    axes, points = list[int](), [tuple[float | str, ...]()] * len(table.rows)
    for column in [n for n in columns if table.names[n] in chosen] or usual:
        refuse_mixed(table, column)
        cells = [coordinate(table, row, column) for row in table.rows]
        finer = [(*point, cell) for point, cell in zip(points, cells, strict=True)]
        # Something like a cross-section follows from the masses. So does a second mass along a line.
        if (
            not chosen
            and len(set(cells)) > 1
            and len(set(finer)) == len(set(points))
            and isinstance(cells[0], float)
        ):
            names = [table.names[each] for each in (*axes, column)]
            cause = f"column {names[-1]!r} follows from {listed(names[:-1])}, so it may be no axis"
            choices = " or ".join(option("axes", ",".join(each)) for each in (names[:-1], names))
            raise table.header_fault(cause, f"name the grid's axes, as in {choices}")
        axes, points = [*axes, column], finer
    return axes
