"""hepstat sweights."""

from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Annotated, Any

from hepstat_cli.api.inputs.options import ReadingOptions, ShapeOptions, ignored
from hepstat_cli.api.inputs.parameters import finished
from hepstat_cli.api.inputs.source import is_roofit, main_input, read_file
from hepstat_cli.api.jobs import MinimizerOptions
from hepstat_cli.api.options.access import given, refuse, without
from hepstat_cli.api.options.declare import Option, Text, section
from hepstat_cli.api.registry import CommandOutput, Inputs
from hepstat_cli.api.writing import on_terminal, output_file, require_writable
from hepstat_cli.document import Document
from hepstat_cli.errors import InputError, UsageError, in_option, listed, option
from hepstat_cli.readers.files import InputFile
from hepstat_cli.syntax.names import matching, require_matching

if TYPE_CHECKING:
    from hepstat_cli.inference.fit.sweights import SWeights
    from hepstat_cli.numerics.arrays import Array, Index
    from hepstat_cli.readers.events.selection import EventColumns

    # The model, the columns to write, and the place of each of their rows among the fitted events.
    _Fitted = tuple[Document, dict[str, Any], Index | slice]


@section("Output")
class SweightsOptions(MinimizerOptions, ReadingOptions, total=False):
    output: Annotated[Text, Option("The events: NAME.csv or NAME.root. Default: CSV.", "FILE", alias="o")]


def run(inputs: Inputs, options: SweightsOptions) -> CommandOutput:
    """Subtract the background from events, by sWeights.

    Fits the shapes to unbinned events, and writes those events with all their columns, but for any that
    `ignore` names, and with NAME_weight for each shape (Pivk and Le Diberder, 2005). Weighted so, a variable
    that is independent of the fitted ones within each shape has the distribution of that shape alone.

    Further columns carry the weights' own uncertainty, for a later fit with `weight`. To see the fit
    behind the weights, give the same options to hepstat fit.
    """
    from hepstat_cli.fitting.best_fit import best_fit
    from hepstat_cli.inference.fit.report import warn_about
    from hepstat_cli.inference.fit.sweights import sweights_of
    from hepstat_cli.report.events import events_as_csv, events_as_root

    is_root, reason = _writes_root(options), "to sWeights, which are for the unbinned events of one input"
    refuse(options, ("bins", "asimov", "mask", "unmask", "blind", "blind_above"), reason)
    file = main_input(inputs, options) if inputs or given(options, ShapeOptions) else None
    if file and is_roofit(file, options):
        document, columns, order = _from_workspace(file, options)
    else:
        refuse(options, "data", reason)
        document, columns, order = _from_events(file, options, is_root)
    likelihood = document.likelihood()
    best = best_fit(likelihood, likelihood.observed, minimizer=options["minimizer"])
    warn_about(best)
    added = _columns(sweights_of(best))
    if taken := [name for name in added if name in columns]:
        advice = f"leave the old ones out with {option('ignore')}"
        raise InputError(f"the events already have {listed(taken)}", advice, document.origin)
    columns |= {name: values[order] for name, values in added.items()}
    return CommandOutput(None, (events_as_root if is_root else events_as_csv)(columns))


def _from_events(file: InputFile | None, options: SweightsOptions, is_root: bool) -> "_Fitted":
    import numpy as np

    from hepstat_cli.readers.events.columns import all_columns
    from hepstat_cli.readers.events.selection import open_events

    if not file or not given(options, ShapeOptions) or not options["observable"]:
        wanted = f"{option('observable')}, {option('signal_shape')} and {option('background_shape')}"
        raise UsageError("sWeights come from a fit of shapes to events", f"give {wanted}")
    document, events = read_file(file, without(options, "ignore")), open_events(file)
    is_kept, rows = _column_filter(options, events.names()), _fitted_rows(events, options)
    order = np.argsort(rows)
    return document, all_columns(file, rows[order], is_kept, is_root), order


def _from_workspace(file: InputFile, options: SweightsOptions) -> "_Fitted":
    from hepstat_cli.api.inputs.roofit import read_stored_events

    spec, columns = read_stored_events(file, reading := without(options, "ignore"))
    is_kept, document = _column_filter(options, columns), Document(model=spec, origin=file.name)
    return finished(document, reading), {k: each for k, each in columns.items() if is_kept(k)}, slice(None)


def _column_filter(options: SweightsOptions, names: Collection[str]) -> Callable[[str], bool]:
    with in_option("ignore"):
        require_matching(patterns := ignored(options), names, "column")
    return lambda name: not any(matching(each, [name]) for each in patterns)


def _writes_root(options: SweightsOptions) -> bool:
    """Whether the output is a ROOT file, once it is known to be writable."""
    if (path := output_file(options)) is None:
        if on_terminal() and options["output"] is None:
            raise UsageError(f"name a file for the events with {option('output', 'FILE')} (.csv or .root)")
        return False
    require_writable(path)
    if not path.lower().endswith((".csv", ".root")):
        raise UsageError("the name must end in .csv or .root", place=option("output", path))
    return path.lower().endswith(".root")


def _fitted_rows(events: "EventColumns", options: SweightsOptions) -> "Index":
    """The numbers of the events in the model's channels, end to end."""
    import numpy as np

    from hepstat_cli.api.inputs.events import cut_of, weight_of
    from hepstat_cli.api.inputs.shapes import category_cuts
    from hepstat_cli.api.inputs.windows import axes_of
    from hepstat_cli.readers.events.columns import ROW_NUMBER, NumberedEvents
    from hepstat_cli.readers.events.weight_errors import WeightErrorColumns
    from hepstat_cli.readers.shapes.events import within
    from hepstat_cli.readers.shapes.spectra import SINGLE_CHANNEL
    from hepstat_cli.syntax.formula import Formula

    if WeightErrorColumns([events], weight := weight_of(options)).count:
        advice = "fit all the observables at once, with products of shapes"
        raise UsageError("these are sWeights already", advice, option("weight"))
    cuts = {name: cut_of(options, cut) for name, cut in category_cuts(options).items()}
    found = []
    for name, axes in axes_of(options, cuts or [SINGLE_CHANNEL]).items():
        cut = cuts.get(name) or cut_of(options)
        chunks = within([NumberedEvents(events)], axes, cut, weight, lambda _: [Formula(ROW_NUMBER)])
        found.append(np.concatenate([[], *(chunk[len(axes)] for chunk in chunks)]).astype(np.intp))
        if not len(found[-1]):
            raise InputError(
                "there are no events to weight" + f" in {name!r}" * bool(cuts), place=events.where
            )
    if len(np.unique(rows := np.concatenate(found))) < len(rows):
        advice = "pick one, as in mass[0]"
        raise InputError("some events have several values of the observable", advice, events.where)
    return rows


def _columns(found: "SWeights") -> "dict[str, Array]":
    from hepstat_cli.readers.events.weight_errors import influence_column, shift_column

    columns = {f"{name}_weight": weights for name, weights in found.weights.items()}
    for name, shifts in found.shifts.items():
        columns |= {shift_column(f"{name}_weight", k): each for k, each in enumerate(shifts, 1)}
    return columns | {influence_column(k): each for k, each in enumerate(found.influences, 1)}
