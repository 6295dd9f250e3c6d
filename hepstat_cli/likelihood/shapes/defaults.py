"""The bounds and first guesses of the parameters that a spec leaves open, from histograms of the data."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from hepstat_cli.likelihood import Likelihood, Parameters
from hepstat_cli.likelihood.parameter_table import Parameter
from hepstat_cli.likelihood.shapes.binned import BinnedShapeTerm
from hepstat_cli.likelihood.shapes.controls import Controls
from hepstat_cli.likelihood.shapes.events import EventTerm
from hepstat_cli.likelihood.shapes.nodes.base import Guess, Outline
from hepstat_cli.likelihood.shapes.term import YIELD, Contribution, Namespace, parameters_in
from hepstat_cli.numerics.arrays import Array, Index
from hepstat_cli.spec.parametric import SIGNAL_YIELD


def assign_drivers(
    components: Sequence[Contribution], namespace: Namespace, parameters: Parameters, constrained: Index
) -> None:
    """Each yield and argument is set by the first of its parameters that does not already set another."""
    claims = [(each, role, formula) for each in components for role, formula in each.formulas.items()]
    taken: dict[int, str] = {}
    claims.sort(key=lambda claim: claim[2].text.strip("`") not in namespace.numbers)
    for component, role, formula in claims:
        numbers = [namespace.numbers[name] for name in parameters_in(formula, namespace.derived)]
        is_alone = len(numbers) == 1
        # Channels share a signal yield, but the search moves a shared mass for the first of its peaks only.
        usable = [k for k in numbers if k not in taken or role == taken[k] == YIELD]
        usable = [k for k in usable if is_alone or k not in constrained]
        usable.sort(key=lambda k: (parameters.names[k] != SIGNAL_YIELD, bool(parameters.fixed[k])))
        is_central = role in (YIELD, *(peak.location for peak in component.node.peaks()))
        if usable and (is_alone or is_central or not parameters.fixed[usable[0]]):
            component.drivers = {**component.drivers, role: parameters.names[usable[0]]}
            taken[usable[0]] = role


def fill_in_defaults(binned: Likelihood, table: Sequence[Parameter]) -> None:
    """Write default bounds and guesses into the `table` of a binned model's parameters."""
    for parameter, start, lower, upper in zip(table, *_guessed_table(binned), strict=True):
        if not parameter.guessed and not lower < start < upper:
            # A default bound yields to the user's own value.
            lower, upper = min(lower, start - 0.9 * abs(start)), max(upper, start + abs(start))
        if parameter.constraint != "none" and lower > 0:
            lower = min(lower, max(start - 10 * parameter.sigma, 1e-3 * lower))
        parameter.start, parameter.upper = start, upper
        parameter.lower = 0.0 if parameter.name == SIGNAL_YIELD else max(lower, parameter.lower)
    for number in _scale_setters(binned):
        table[number].fixed, table[number].guessed = True, False


def raise_saved_widths(model: Likelihood, table: Sequence[Parameter]) -> None:
    """Keep a file's range of a width off zero, where a peak on one event has an infinite likelihood."""
    for each in Controls.of(model):
        if not isinstance(term := each.term, EventTerm):
            continue
        for peak in each.component.node.peaks():
            # Of several widths, one may well be zero.
            name = each.component.formulas[min(peak.widths)].text.strip("`") if len(peak.widths) == 1 else ""
            if name in term.namespace.fenced and (own := table[term.namespace.numbers[name]]).lower >= 0:
                own.lower = max(own.lower, min(0.4 * term.finest[peak.observable], 0.02 * own.start))


def outlines_of(binned: Likelihood, controls: Controls) -> Mapping[str, Outline]:
    """The data of a component's channel, as a histogram of each observable."""
    term, (values,) = list(binned.shares(binned.observed))[controls.place]
    assert isinstance(term, BinnedShapeTerm)
    return term.outlines(values[0])


def guesses_for(binned: Likelihood, controls: Controls, x: Array) -> dict[str, Guess]:
    """What the data suggest for a component's roles, where the given parameters are as in `x` (P,)."""
    term, outlines = controls.term, outlines_of(binned, controls)
    is_counts = term.is_counted or term.is_weighted
    events = float(next(iter(outlines.values())).contents.sum()) / len(term.components)
    share = Guess(events, 0.0 if is_counts or controls.component.signal else -np.inf)
    return controls.component.node.guesses(outlines, controls.arguments(x[None])) | {YIELD: share}


def _guessed_table(binned: Likelihood) -> tuple[Array, Array, Array]:
    """Starts, lower and upper bounds (P,): each shape's own, for the parameters that drive its roles."""
    parameters, seen = binned.parameters, set()
    x, given = parameters.start[None], ~parameters.guessed
    lower, upper = np.full(len(given), -np.inf), np.full(len(given), np.inf)
    unbounded = replace(parameters, lower=lower.copy(), upper=upper.copy())
    for controls in Controls.of(binned):
        guesses = guesses_for(binned, controls, x[0])
        for role, number in controls.drivers.items():
            if role not in guesses or number in seen:
                continue
            seen.add(number)
            guess = guesses[role]
            if guess.least_size and number in binned.constraints.index:
                guess = _on_one_side(guess, float(np.ravel(controls.arguments(x)[role])[0]))
            if np.isfinite(guess.lower):
                far = guess.upper if np.isfinite(guess.upper) else guess.lower + 1
                twice, targets = x.repeat(2, axis=0), np.array([guess.lower, far])
                ends = controls.setting(unbounded, twice, given & False, role, targets)[:, number]
                ends[1] = ends[1] if np.isfinite(guess.upper) else np.copysign(np.inf, ends[1] - ends[0])
                scaling = len(controls.columns) - len(controls.behind(*controls.component.shape_formulas))
                if role == YIELD and scaling > 1 and ends[1] > 0:
                    # Where other parameters add to a yield, as a spurious signal does, its own stops at 0.
                    ends[0] = 0.0
                if ends[0] != ends[1]:
                    lower[number], upper[number] = np.sort(ends)
            x = controls.setting(parameters, x, given, role, guess.start)
    return x[0], lower, upper


def _on_one_side(guess: Guess, nominal: float) -> Guess:
    """With the bounds on that side of zero where the nominal value lies."""
    return replace(guess, upper=-guess.least_size) if nominal < 0 else replace(guess, lower=guess.least_size)


def _scale_setters(binned: Likelihood) -> Iterator[int]:
    """Of coefficients whose common factor cancels against the yield, one must stay where it starts."""
    parameters, given = binned.parameters, ~binned.parameters.guessed
    for controls in Controls.of(binned):
        drivers = controls.drivers
        for roles, best in controls.component.node.redundant_scales(outlines_of(binned, controls)):
            if controls.component.events is None or roles[0] not in drivers:
                continue
            columns, first = controls.behind(*roles), drivers[roles[0]]
            is_scaled = (parameters.fixed[columns] & (parameters.start[columns] != 0)).any()
            if not given[columns].any():
                chosen = drivers.get(best, first)
            elif given[first] and is_scaled:
                continue
            else:
                # If the first is given as 0, as for a threshold, the last open one takes its place.
                free = [number for number in drivers.values() if number in columns and not given[number]]
                chosen = free[-1] if given[first] and parameters.start[first] == 0 and free else first
            given[chosen] = True
            yield chosen
