"""True values of parameters, for Asimov data, toys and predictions."""

from collections.abc import Collection, Mapping

from hepstat_cli.api.inputs.options import ParameterOptions
from hepstat_cli.api.options.access import parsed_by_name
from hepstat_cli.api.options.scanning import named_grid
from hepstat_cli.errors import UsageError, in_option, listed, option
from hepstat_cli.likelihood.compile import compile_model
from hepstat_cli.spec.config import Settings
from hepstat_cli.spec.grid import SignalGrid
from hepstat_cli.spec.model import ModelSpec
from hepstat_cli.syntax.names import require_matching


def named_values(
    options: Mapping[str, object], keyword: str, names: Collection[str], what: str = "parameter"
) -> dict[str, list[float]]:
    """By parameter. A pattern of several has one value for all, or one for each; the narrower wins."""
    found: dict[str, list[float]] = {}
    widths: dict[str, int] = {}
    grids = parsed_by_name(options, keyword, named_grid)
    with in_option(keyword):
        for pattern, values in grids.items():
            matches = require_matching(pattern, names, what)
            if len(matches) > 1 and len(values) not in (1, len(matches)):
                advice = f"give one value for all, or {len(matches)} in this order"
                raise UsageError(f"{pattern!r} matches {listed(matches)}", advice)
            for number, name in enumerate(matches):
                if widths.get(name) == len(matches):
                    raise UsageError(f"{pattern!r} matches {name} again", "name each parameter once")
                if len(matches) < widths.get(name, len(names) + 1):
                    found[name] = values if len(matches) == 1 else [values[number % len(values)]]
                    widths[name] = len(matches)
    return found


def named_point(
    options: Mapping[str, object], keyword: str, names: Collection[str], what: str = "parameter"
) -> dict[str, float]:
    """The same, where each parameter can have but one value."""
    found = named_values(options, keyword, names, what)
    if several := [name for name, values in found.items() if len(values) > 1]:
        raise UsageError(f"{several[0]} takes one value here", place=option(keyword))
    return {name: value for name, (value,) in found.items()}


def with_injection(spec: ModelSpec, options: ParameterOptions) -> tuple[dict[str, float], ModelSpec]:
    """The values for Asimov data, and the model with their auxiliary measurements moved there too."""
    model = compile_model(spec.first() if isinstance(spec, SignalGrid) else spec)
    names, constraints = model.parameters.names, model.constraints
    point = named_point(options, "inject", names)
    expected = constraints.expected(model.parameters.start_at(point)[None])[0].tolist()
    measured = zip((names[index] for index in constraints.index), expected, strict=True)
    moved = (Settings(name, auxdata=[datum]) for name, datum in measured if name in point)
    return point, spec.with_config(spec.config.updated(*moved))
