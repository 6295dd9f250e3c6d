"""Functions fitted to a histogram, to events, or to points with errors."""

import re
from functools import partial

from msgspec.structs import replace

from hepstat_cli.api.inputs.options import ReadingOptions, ShapeOptions, allow_only, ignored
from hepstat_cli.api.inputs.windows import axes_of, observables_of, windows_of
from hepstat_cli.api.options.access import given, parsed, parsed_by_name, parsed_each, refuse, texts
from hepstat_cli.errors import UsageError, listed, located, option
from hepstat_cli.readers.events.windows import FittedAxis, after_cut, passes_twice
from hepstat_cli.readers.files import InputFile, open_input
from hepstat_cli.readers.shapes.model import FUNCTION, in_terms_of_x, parametric_model
from hepstat_cli.readers.shapes.shape_text import KernelText, ShapeText, parse_shape
from hepstat_cli.readers.shapes.spectra import SINGLE_CHANNEL, Spectra, SpectrumOptions, find_template
from hepstat_cli.readers.templates.choice import Choice
from hepstat_cli.readers.templates.references import Reference, names_file
from hepstat_cli.spec.model import presented
from hepstat_cli.spec.parametric import ChannelData, ParametricModel, ShapeTemplate
from hepstat_cli.spec.presentation import Presentation
from hepstat_cli.syntax.assignments import split_assignment, split_list
from hepstat_cli.syntax.formula import Formula

# The observables of a channel of events, and its cut.
_Selected = tuple[list[FittedAxis], Formula | None]
_SHAPES = ("signal_shape", "background_shape", "function")


def read_shapes(file: InputFile | None, options: ReadingOptions) -> ParametricModel:
    """The shapes, with the data in `file` or in the files that the option for data names."""
    if not given(options, _SHAPES):
        cause = f"{option(given(options, ShapeOptions)[0])} applies to a fit of functions"
        raise UsageError(cause, f"give {' or '.join(map(option, _SHAPES))}")
    signals, backgrounds = (parsed_each(options, keyword, _shape) for keyword in _SHAPES[:2])
    backgrounds += parsed_each(options, "function", _function)
    spectra, selected = None, dict[str, _Selected]()
    if not (observables := observables_of(options)):
        templates = [
            e.template
            for shape in (*signals, *backgrounds)
            for e in shape.walk()
            if isinstance(e.template, str)
        ]
        data, spectra, titles = _spectra(file, options, templates)
        columns = [entry.name for entry in spectra.entries if entry.noun == "column"]
    else:
        data, columns, selected = _events(file, options)
        titles = dict.fromkeys(data, *observables) if len(observables) == 1 else {}
        for shapes in (signals, backgrounds) if len(observables) == 1 else ():
            shapes[:] = [in_terms_of_x(shape, *observables) for shape in shapes]
    model = parametric_model(data, signals, backgrounds, partial(_template, spectra, selected), columns)
    return presented(model, Presentation(axes=titles))


def _template(
    spectra: Spectra | None, selected: dict[str, _Selected], source: str | KernelText, channel: str
) -> ShapeTemplate:
    if isinstance(source, str):
        return find_template(source, channel, spectra)
    if not selected:
        raise UsageError(f"kde needs {option('observable')}", "beside a histogram, take template(…)")
    from hepstat_cli.readers.shapes.kernels import kernel_estimate

    axes, cut = selected[channel]
    if not (own := [axis for axis in axes if len(axes) == 1 or axis.name == source.of]):
        raise UsageError(
            f"kde({source.source}) is a shape of one observable",
            f"give 'of': {listed(each.name for each in axes)}",
        )
    return kernel_estimate(source, own[0], cut)


def _function(text: str) -> ShapeText:
    """A shape, or a formula of x as it stands."""
    is_formula = re.search(r"(?<![\w=])x\b", text) and not re.search(r"(?i)\bformula\s*\(", text)
    shape = _shape(f"formula({text})" if is_formula else text)
    return replace(shape, name=shape.name or FUNCTION, text=text)


def _shape(text: str) -> ShapeText:
    with located(repr(text)):
        return parse_shape(text)


def _data_files(file: InputFile | None, options: ReadingOptions) -> dict[str | None, list[InputFile]]:
    """The files with data, by the channel that NAME=FILE gives them."""
    data, flag = texts(options, "data"), option("data")
    if file is not None:
        if any(map(names_file, data)):
            raise UsageError(f"{flag} names a file, but functions are fitted to the input, {file.name}")
        return {None: [file]}
    found: dict[str | None, list[InputFile]] = {}
    for reference in map(Reference.parse, data):
        found.setdefault(reference.name, []).extend(reference.files())
    if len(found) > 1 and None in found:
        example = option("data", "barrel=FILE")
        raise UsageError(f"name the channel of each {flag}, as in {example}, or of none")
    return found


def _spectra(
    file: InputFile | None, options: ReadingOptions, templates: list[str]
) -> tuple[dict[str, ChannelData], Spectra, dict[str, str]]:
    """The data of each channel, the last input read, and the titles of the channels' axes."""
    allowed = (_SHAPES, "data_covariance", "least_squares", "data", "ignore", "window")
    reason = f"to a fit of functions without {option('observable')}, to a histogram or points"
    allow_only(options, allowed, reason)
    choice = Choice(data=texts(options, "data") if file else (), ignore=ignored(options))
    matrix, windows = parsed(options, "data_covariance", str), windows_of(options)
    covariance = None if matrix is None else open_input(matrix)
    reading = SpectrumOptions(choice, covariance, options["least_squares"], templates)
    data: dict[str, ChannelData] = {}
    titles: dict[str, str] = {}
    for name, files in _data_files(file, options).items():
        spectra = Spectra(files[0])
        found = spectra.data(reading, windows.of, name)
        if len(files) > 1 or (name and len(found) > 1):
            advice = f"name their channels, as in {option('data', 'barrel=FILE:OBJECT')}"
            raise UsageError(f"each {option('data')} must be one histogram", advice)
        data |= {name or channel: each for channel, each in found.items()}
        titles |= {name or channel: title for channel, title in spectra.titles.items() if title}
    windows.check_channels(data)
    return data, spectra, titles


def _events(
    file: InputFile | None, options: ReadingOptions
) -> tuple[dict[str, ChannelData], list[str], dict[str, _Selected]]:
    """The data of each channel, the columns that the events have, and how each channel selects them."""
    from hepstat_cli.api.inputs.events import cut_of, weight_of
    from hepstat_cli.readers.events.selection import open_events
    from hepstat_cli.readers.shapes.events import binned, unbinned

    allowed = (_SHAPES, "category", "conditional", "observable", "cut", "weight", "bins", "window")
    allow_only(options, (*allowed, () if file else "data"), "to a fit of functions to events")
    if "scan" in options:
        from hepstat_cli.api.inputs.cuts import cut_points

        if cut_points(cut_of(options), options):
            advice = f"choose it with simulated {option('signal')} and {option('background')} events"
            raise UsageError("the cut of a fit of functions cannot be scanned", advice, option("scan"))
    cuts, origins = category_cuts(options), _data_files(file, options)
    selections = {name: cut_of(options, cut) for name, cut in cuts.items()} or {"": cut_of(options)}
    names = {(o, c): "_".join(filter(None, (o, c))) or SINGLE_CHANNEL for o in origins for c in selections}
    axes = axes_of(options, list(names.values()))
    data: dict[str, ChannelData] = {}
    columns, selected = list[str](), dict[str, _Selected]()
    for origin, files in origins.items():
        sources, chosen = [open_events(each) for each in files], []
        columns += sources[0].names()
        for category, cut in selections.items():
            fitted = after_cut(sources[0], axes[name := names[origin, category]], cut)
            selected[name] = fitted, cut
            if fitted[0].edges:
                refuse(options, "conditional", f"with {option('bins')}")
                data[name] = binned(sources, fitted, cut, weight_of(options))
            else:
                data[name] = unbinned(sources, fitted, cut, weight_of(options), _conditional(options))
            chosen += [(cut, fitted)] if cut else []
        # An event in two categories would count twice.
        for source in sources if len(cuts) > 1 else ():
            if passes_twice(source, chosen):
                cause = f"some events of {source.where} pass two cuts"
                raise UsageError(cause, "make the cuts exclusive", option("category"))
    return data, columns, selected


def category_cuts(options: ShapeOptions) -> dict[str, str]:
    """The cut of each category."""
    return parsed_by_name(options, "category", _category)


def _conditional(options: ReadingOptions) -> list[str]:
    names = list(
        dict.fromkeys(name.strip("`") for text in texts(options, "conditional") for name in split_list(text))
    )
    if fitted := [name for name in names if name in observables_of(options)]:
        raise UsageError(
            f"{fitted[0]!r} is an observable", "a column is fitted or conditional", option("conditional")
        )
    return names


def _category(text: str) -> tuple[str, str]:
    name, cut = split_assignment(text, "NAME=CUT")
    if cut.startswith("=") or not name.isprintable() or set(name) & set("<>!`()"):
        raise UsageError(f"{text!r} is not of the form NAME=CUT, with a name of its own")
    return name, Formula(cut).text
