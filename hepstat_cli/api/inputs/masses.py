"""A datacard at one mass, or at many as a grid of signal points."""

from collections.abc import Callable
from functools import partial
from typing import cast

from hepstat_cli.api.inputs.options import ReadingOptions
from hepstat_cli.api.options.access import parsed
from hepstat_cli.document import Document
from hepstat_cli.errors import InputError, UsageError, option
from hepstat_cli.spec.grid import SignalGrid, Values, point_name
from hepstat_cli.spec.model import ModelSpec
from hepstat_cli.spec.workspace import Workspace
from hepstat_cli.syntax.ranges import parse_grid


def at_masses(read: Callable[[float | None], ModelSpec], options: ReadingOptions) -> ModelSpec:
    """What `read` gives for the masses in the options. Among many, one that fails spoils only its point."""
    masses = list(dict.fromkeys(parsed(options, "mass", parse_grid) or ()))
    if len(masses) < 2:
        return read(masses[0] if masses else None)
    from hepstat_cli.api.inputs.many import read_each

    found = read_each(partial(_templates_at, read), masses, options)
    models = [cast("Workspace", each.spec) if isinstance(each, Document) else each for each in found]
    sound = [each for each in models if isinstance(each, Workspace)]
    if not sound:
        raise next(each for each in models if isinstance(each, InputError))
    if len(sound) > 1 and not _depends_on_mass(sound):
        raise UsageError(
            "the card is the same at all of these masses", "it needs $MASS or MH", option("mass")
        )
    values: list[Values] = [{"mass": mass} for mass in masses]
    return SignalGrid.of(sound[0], zip(map(point_name, values), values, models, strict=True))


def _depends_on_mass(models: list[Workspace]) -> bool:
    from hepstat_cli.likelihood.compile import parameters_of
    from hepstat_cli.readers.datacard.parameters import MASS

    first = models[0]
    is_same = all(
        (each.channels, each.observations) == (first.channels, first.observations) for each in models
    )
    return not is_same or MASS in parameters_of(first).names


def _templates_at(read: Callable[[float | None], ModelSpec], mass: float) -> Document:
    if not isinstance(model := read(mass), Workspace):
        advice = f"give one, and {option('scan', 'MH=FROM:TO:COUNT')} if the shapes depend on MH"
        raise UsageError("several masses need a card of templates or counts", advice, option("mass"))
    return Document(model=model)
