"""From the spec of a parametric model to its likelihood. Open parameters get guesses; nothing is fitted."""

import math

import numpy as np

from hepstat_cli.errors import InputError, located
from hepstat_cli.likelihood import Likelihood, Parameters
from hepstat_cli.likelihood.parameter_table import Parameter, apply_settings, tabulate
from hepstat_cli.likelihood.regions import Regions
from hepstat_cli.likelihood.shapes import validate
from hepstat_cli.likelihood.shapes.binned import CountTerm, PointTerm
from hepstat_cli.likelihood.shapes.conditional import ConditionalShape
from hepstat_cli.likelihood.shapes.conditional_events import ConditionalEventTerm, check_columns, conditioned
from hepstat_cli.likelihood.shapes.conditions import Conditions, typical_values
from hepstat_cli.likelihood.shapes.defaults import assign_drivers, fill_in_defaults, raise_saved_widths
from hepstat_cli.likelihood.shapes.envelopes import envelopes_in, with_members
from hepstat_cli.likelihood.shapes.events import FINEST, EventTerm
from hepstat_cli.likelihood.shapes.hidden import (
    bridged,
    hidden_in,
    is_all_hidden,
    merged_stretches,
    remaining,
    without_data,
)
from hepstat_cli.likelihood.shapes.rates import with_rate_products
from hepstat_cli.likelihood.shapes.term import (
    Contribution,
    Namespace,
    Scope,
    ShapeChannel,
    ShapeTerm,
    parameters_in,
)
from hepstat_cli.numerics.arrays import Array, Mask
from hepstat_cli.spec.config import Settings
from hepstat_cli.spec.parametric import (
    ChannelData,
    EventData,
    ParametricChannel,
    ParametricModel,
    PointData,
    conditions_of,
    gaps_of,
)
from hepstat_cli.syntax.formula import Formula, parse_formulas


@np.errstate(all="ignore")
def build(spec: ParametricModel) -> Likelihood:
    """Check the spec and compile it."""
    config, channels = spec.config, spec.channels
    if not channels or len({channel.name for channel in channels}) < len(channels):
        raise InputError("a model needs at least one channel, each with a name of its own")
    places = [f"channel {each.name!r}" if len(channels) > 1 else "" for each in channels]
    by_channel = [_components(each, place) for each, place in zip(channels, places, strict=True)]
    components = [each for own in by_channel for each in own]
    formulas = [formula for each in components for formula in each.formulas.values()]
    derived = parse_formulas(config.derived or {}, [name for formula in formulas for name in formula.names])
    is_shut = [_is_shut(channel, own) for channel, own in zip(channels, by_channel, strict=True)]
    conditions = list(map(_conditions, channels, is_shut))
    typical = typical_values([each for each in conditions if each])
    typical |= typical_values(
        [each for each, shut in zip(conditions, is_shut, strict=True) if each and not shut]
    )
    if typical:
        by_channel = [
            [conditioned(each, derived, typical, own) for each in found]
            for found, own in zip(by_channel, conditions, strict=True)
        ]
        components = [each for own in by_channel for each in own]
        # Guesses and searches see a conditional column as a constant.
        derived |= {name: Formula(repr(value)) for name, value in typical.items()}
    derived = with_rate_products(derived)
    names = list(dict.fromkeys(name for formula in formulas for name in parameters_in(formula, derived)))
    if not names:
        raise InputError("the model has no parameters")
    shifts = [each for channel in channels for each in _shifts(channel)]
    bounded = frozenset(name for name in names if config.settings(name).bounds)
    namespace = Namespace(
        {name: number for number, name in enumerate([*names, *(each.name for each in shifts)])},
        derived,
        bounded,
        fenced=frozenset(name for name in bounded if not config.settings(name).firm),
    )

    envelopes = envelopes_in([(each.node.shape, each.events) for each in components], namespace.behind)
    config = with_members(config, names, envelopes[0] if envelopes else [])
    table = [_declared(config.settings(name)) for name in names] + shifts
    apply_settings(table, config)
    parameters, constraints, aux = tabulate(table, config.pois)
    # Only fitted channels can guess a parameter, so they choose first.
    in_order = [each for k in np.argsort(is_shut, kind="stable") for each in by_channel[k]]
    assign_drivers(in_order, namespace, parameters, constraints.index)
    terms, fitted = [], []
    for channel, own, place, columns, shut in zip(
        channels, by_channel, places, conditions, is_shut, strict=True
    ):
        with located(place):
            for each in own:
                check_columns(each, namespace, parameters)
            kept = remaining(channel.data, channel.blinded) if isinstance(channel.data, PointData) else True
            terms.append(
                term := _term((channel.name, own, namespace), channel.data, parameters, columns, kept)
            )
            term.is_extended = channel.is_extended
            if isinstance(term, EventTerm):
                term.masked = channel.masked
            if not shut:
                fitted.append(
                    _partial_term(channel, term, parameters, columns) if hidden_in(channel) else term
                )
    draft = Likelihood(parameters, constraints, [(term, term.observed) for term in fitted], aux)
    if any(map(hidden_in, channels)):
        draft = draft.with_regions(Regions(spec, [(term, term.observed) for term in terms]))
    validate.check_arguments(draft.whole)
    binned = draft.binned(draft.observed)
    fill_in_defaults(binned, table)
    for poi in table:
        if poi.name in config.pois and poi.name in bounded and poi.constraint == "none":
            poi.soft_upper = _is_normalisation(draft.whole, poi.name)
    apply_settings(table, config)
    raise_saved_widths(draft, table)
    parameters = tabulate(table, config.pois)[0]
    validate.check_densities(binned.with_parameters(parameters), skipping=parameters.guessed)
    validate.check_centres(model := draft.with_parameters(parameters))
    return model


def _is_normalisation(model: Likelihood, name: str) -> bool:
    """Whether all that depends on a parameter vanishes with it."""
    index = model.parameters.index(name)
    return all(each.vanishes_with(index) for each in model.samples() if index in each.parameters)


def _conditions(channel: ParametricChannel, is_shut: bool) -> Conditions | None:
    """The columns of the fitted events stand for those of the masked ones too."""
    if not conditions_of(channel.data):
        return None
    return Conditions(
        channel.data if is_shut or not channel.masked else without_data(channel.data, channel.masked)
    )


def _is_shut(channel: ParametricChannel, components: list[Contribution]) -> bool:
    """Whether all of a channel is masked or blinded."""
    windows, hidden = components[0].node.windows, hidden_in(channel)
    for name, pieces in hidden.items():
        if name not in windows or any(not windows[name][0] <= a <= b <= windows[name][1] for a, b in pieces):
            raise InputError(
                f"what is masked or blinded of {name!r} is not within its window", place=channel.name
            )
    return bool(hidden) and is_all_hidden(channel.data, windows, hidden)


def _partial_term(
    channel: ParametricChannel, whole: ShapeTerm, parameters: Parameters, conditions: Conditions | None
) -> ShapeTerm:
    """Without the masked and blinded stretches. Yields still count the events there."""
    data, hidden = channel.data, hidden_in(channel)
    if not channel.is_extended:
        raise InputError("a channel that is not extended can be masked only as a whole")
    for each in whole.components:
        # A blinded model is fitted without its signal.
        if isinstance(each.node, ConditionalShape) and not (each.signal and hidden == channel.blinded):
            each.node.require_independent_in(hidden, each.name)
    if isinstance(data, PointData):
        kept = remaining(data, hidden)
        return _term(
            (whole.name, whole.components, whole.namespace), bridged(data, kept), parameters, None, kept
        )
    components = [each.with_gaps(merged_stretches(each.gaps, hidden)) for each in whole.components]
    return _term(
        (whole.name, components, whole.namespace), without_data(data, hidden), parameters, conditions
    )


def _components(channel: ParametricChannel, place: str) -> list[Contribution]:
    components = []
    with located(place):
        windows = validate.checked_windows(channel.data, channel.blinded)
        if not channel.components:
            raise InputError("the channel has no components")
        for each in channel.components:
            with located(f"{each.name} shape"):
                components.append(Contribution(each, windows, gaps_of(channel.data)))
                is_smooth = isinstance(channel.data, PointData) and not components[-1].node.peaks()
                if each.events is None and not is_smooth:
                    raise InputError("it needs a yield", "only a smooth shape in a χ² fit can do without")
    return components


def _term(
    channel: ShapeChannel,
    data: ChannelData,
    parameters: Parameters,
    conditions: Conditions | None,
    kept: Mask | bool = True,
) -> ShapeTerm:
    """Of points, only the `kept` ones have a weight."""
    term = _of_its_kind(channel, data, parameters, conditions, kept)
    term.weight_errors = _weight_errors(data, term.cells)
    return term


def _of_its_kind(
    channel: ShapeChannel,
    data: ChannelData,
    parameters: Parameters,
    conditions: Conditions | None,
    kept: Mask | bool,
) -> ShapeTerm:
    if isinstance(data, EventData):
        if conditions:
            return ConditionalEventTerm(channel, data, _narrowest(channel, parameters), conditions)
        return EventTerm(channel, data, _narrowest(channel, parameters))
    if isinstance(data, PointData) and data.position_errors:
        from hepstat_cli.likelihood.shapes.shifted import ShiftedPointTerm

        return ShiftedPointTerm(channel, data, kept)
    if isinstance(data, PointData):
        return PointTerm(channel, data, kept)
    edges = {each.name: np.array(each.edges) for each in data.observables}
    variances = None if data.variances is None else np.array(data.variances)
    return CountTerm(channel, edges, np.array([data.counts]), variances, data.at_centres)


def _shifts(channel: ParametricChannel) -> list[Parameter]:
    """The parameters of errors in x."""
    if not isinstance(channel.data, PointData) or not channel.data.position_errors:
        return []
    from hepstat_cli.likelihood.shapes.shifted import shift_parameters

    return list(shift_parameters(channel.name, channel.data).values())


def _weight_errors(data: ChannelData, cells: int) -> dict[str, Array]:
    found = {}
    for name, each in ({} if isinstance(data, PointData) else data.weight_errors or {}).items():
        if not each.shifts:
            continue
        if not len(each.shifts) == len(each.covariances) == 8 * cells:
            raise InputError("the errors of the weights must have a double for each event or bin")
        found[name] = np.frombuffer(each.shifts + each.covariances, "<f8").reshape(2, cells)
    return found


def _declared(settings: Settings) -> Parameter:
    """A parameter before the data are looked at. One that has a constraint starts at its centre."""
    is_given = bool(settings.inits or settings.constraint in ("gaussian", "poisson"))
    parameter = Parameter(settings.name, 0.5, -math.inf, math.inf, guessed=not is_given)
    if settings.bounds and settings.bounds[0][0] is not None and settings.bounds[0][1] is not None:
        parameter.start = 0.5 * (settings.bounds[0][0] + settings.bounds[0][1])
    if settings.constraint == "gaussian":
        parameter.start = parameter.centre = (settings.auxdata or settings.inits or [0.0])[0]
    elif settings.constraint == "poisson":
        parameter.start, parameter.lower = 1.0, 0.0
    return parameter


def _narrowest(channel: ShapeChannel, parameters: Parameters) -> dict[str, float]:
    """In each observable, the least width of a peak: as it is given, or else near its lower bound."""
    (_, components, namespace), widths = channel, dict[str, float]()
    for component in components:
        for peak in component.node.peaks():
            low, high = component.node.windows[peak.observable]
            x = np.where(parameters.guessed, np.nan, parameters.start)
            # A width relative to a floating mass is least at the low end.
            location = namespace.behind([component.formulas[peak.location]])
            x[location] = np.where(parameters.guessed[location], low, x[location])
            width = abs(peak.resolution(component.arguments(Scope(namespace, x[None]))).item())
            width = width if width > 0 else 2 * FINEST * (high - low)
            widths[peak.observable] = min(widths.get(peak.observable, np.inf), width)
    return widths
