"""The options that choose a model from a RooFit workspace."""

from functools import partial

import numpy as np

from hepstat_cli.api.inputs import options as reading
from hepstat_cli.api.inputs.options import ReadingOptions, allow_only
from hepstat_cli.api.options.access import given, parsed_by_name, texts
from hepstat_cli.errors import InputError, UsageError, in_option, listed, option
from hepstat_cli.likelihood.shapes.hidden import remaining
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.readers.files import InputFile, exists, open_input, split_object
from hepstat_cli.readers.roofit.choice import Wishes
from hepstat_cli.readers.roofit.datasets import rows_of
from hepstat_cli.readers.roofit.fit_ranges import FitRange
from hepstat_cli.readers.roofit.graph import RooDataset, RooFitWorkspace
from hepstat_cli.readers.roofit.model import read_model, read_with_events
from hepstat_cli.readers.roofit.stored import read_dataset, read_workspace, workspace_paths
from hepstat_cli.readers.root.objects import RootFile
from hepstat_cli.spec.model import ModelSpec
from hepstat_cli.spec.parametric import EventData, ParametricModel
from hepstat_cli.syntax.assignments import split_assignment, split_optional_name
from hepstat_cli.syntax.ranges import parse_window


def stored_workspace(root: RootFile, path: str | None) -> RooFitWorkspace:
    """The workspace at `path`, or else the file's only one."""
    paths = [path] if path else workspace_paths(root)
    if len(paths) != 1:
        advice = f"choose one with {root.name}:WORKSPACE: {listed(paths)}" if paths else ""
        raise UsageError(f"there are {len(paths) or 'no'} RooFit workspaces", advice, root.name)
    return read_workspace(root, paths[0])


def read_stored_model(file: InputFile, options: ReadingOptions) -> ModelSpec:
    """The model in a ROOT file's workspace."""
    return read_workspace_model(stored_workspace(RootFile(file), file.object), options)


def read_workspace_model(workspace: RooFitWorkspace, options: ReadingOptions) -> ModelSpec:
    """The model in a workspace from any source."""
    return read_model(workspace, _wishes(workspace, options))


def read_stored_events(file: InputFile, options: ReadingOptions) -> tuple[ModelSpec, dict[str, Array]]:
    """A model that is an extended fit to events alone, and all columns of those, channel after channel."""
    workspace = stored_workspace(RootFile(file), file.object)
    spec, fitted = read_with_events(workspace, _wishes(workspace, options))
    channels = spec.channels if isinstance(spec, ParametricModel) and not spec.config.constraints else []
    rows = [fitted[each.name] for each in channels if each.is_extended and isinstance(each.data, EventData)]
    if not rows or len(rows) < len(channels) or any(each.weights is not None for each in rows):
        cause = (
            "sWeights need an extended fit to unweighted events, with constraints only on single parameters"
        )
        raise InputError(cause, place=workspace.place)
    rows = [rows_of(own, remaining(each.data, each.masked)) for own, each in zip(rows, channels, strict=True)]
    return spec, {name: np.concatenate([each.columns[name] for each in rows]) for name in rows[0].columns}


def _wishes(workspace: RooFitWorkspace, options: ReadingOptions) -> Wishes:
    allow_only(options, (reading.RooFitOptions, "data", "conditional", "window"), "to a RooFit workspace")
    pdf, *constraints = (options["pdf"] or "").split("*")
    if unknown := [
        name for name in constraints if name not in workspace.nodes or not workspace.nodes[name].is_pdf
    ]:
        raise UsageError(f"{workspace.place} has no pdf {unknown[0]!r}", place=option("pdf"))
    return Wishes(
        pdf or None,
        constraints,
        _dataset(workspace, texts(options, "data")) if given(options, "data") else None,
        options["snapshot"],
        texts(options, "conditional"),
        _fit_range(texts(options, "window")),
        texts(options, "poi"),
        parsed_by_name(options, "class_formula", partial(split_assignment, form="CLASS=FORMULA")),
    )


def _fit_range(given_texts: list[str]) -> FitRange:
    """Each text is [OBSERVABLE=]FROM:TO, or names saved ranges."""
    names, pieces = list[str](), dict[str, list[str]]()
    for observable, text in map(split_optional_name, given_texts):
        if observable or ":" in text:
            pieces.setdefault(observable, []).append(text)
        else:
            names += map(str.strip, text.split(","))
    with in_option("window"):
        return FitRange(names, {name: parse_window(",".join(each)) for name, each in pieces.items()})


def _dataset(workspace: RooFitWorkspace, names: list[str]) -> str | RooDataset:
    """A name in the workspace, or a dataset of a file: FILE:DATASET or FILE:WORKSPACE:DATASET."""
    if len(names) > 1:
        raise UsageError("a RooFit workspace takes one dataset", place=option("data"))
    name, path = split_object(names[0])
    if names[0] in workspace.datasets or not path or not exists(name):
        return names[0]
    root = RootFile(open_input(name))
    holder, _, own = path.rpartition(":")
    if not holder and root.class_of(path) is not None:
        return read_dataset(root, path)
    if own not in (datasets := stored_workspace(root, holder).datasets):
        raise UsageError(
            f"{name} has no dataset {own!r}", f"it has {listed(datasets) or 'none'}", option("data")
        )
    return datasets[own]
