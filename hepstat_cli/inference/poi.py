"""What each method allows a parameter of interest to be.

A file's range for a normalisation is only a convenience for its fitter, so every method opens its upper end.
A range that the user asked for is firm, unless the table says otherwise.

| Use | Methods | Range |
|---|---|---|
| test | limit, significance, lee | From 0, as q̃μ and q0 require |
| physical | belt, Bayesian limits | A normalisation from 0; one count's mean never below 0 |
| opened | fit's intervals, profile, combine, check | As given |
| signed | toy studies | A lower bound of 0 is lifted, so that pulls are not cut off |
| unbounded | syst-table, spurious, compatibility | None, so that errors are those of a parabola |

A binomial efficiency stays between 0 and 1 in every method, as there is no likelihood beyond.
"""

import math
from typing import Literal

from hepstat_cli.errors import UsageError
from hepstat_cli.fitting.minimum import Minimum
from hepstat_cli.inference.counting import as_counting
from hepstat_cli.likelihood import Likelihood
from hepstat_cli.likelihood.joining import connected
from hepstat_cli.likelihood.soundness import require_determined, require_signal

PoiUse = Literal["test", "physical", "opened", "signed", "unbounded"]


def focused(likelihood: Likelihood, poi: str | None, use: PoiUse) -> tuple[Likelihood, int]:
    """The part of a likelihood that bears on one parameter, with that parameter's bounds set; and its number.

    `poi` names the parameter, by default the model's only one of interest. It is the only one afterwards.
    """
    parameters = likelihood.parameters
    require_determined(likelihood, poi)
    index = parameters.free_poi(poi)
    if use == "test":
        require_signal(likelihood, index)
    part = connected(likelihood.with_parameters(parameters.with_pois(index)), [index])
    part.require_unweighted()
    if use in ("test", "physical"):
        part.require_unpenalised()
    (index,) = part.parameters.pois
    return with_bounds_for(part, use, index), index


def with_bounds_for(likelihood: Likelihood, use: PoiUse, *indices: int) -> Likelihood:
    """With the bounds of some parameters as the table above has them."""
    for index in indices:
        parameters = likelihood.parameters.opened(index)
        lower, upper = float(parameters.lower[index]), float(parameters.upper[index])
        match use:
            case "test" if upper <= 0:
                raise UsageError(
                    f"{parameters.names[index]} cannot be positive, so there is no signal to test"
                )
            case "test":
                lower = 0.0
            case "physical" if parameters.soft_upper[index] and not likelihood.in_curved_formulas[index]:
                lower = max(lower, 0.0)
            case "physical" if lower < 0 and (count := as_counting(likelihood, index)):
                lower = max(lower, 0.0 - count.background / count.signal)
            case "signed" | "unbounded" if is_efficiency(likelihood, index):
                pass
            case "signed" if lower == 0:
                lower = -math.inf
            case "unbounded":
                lower, upper = -math.inf, math.inf
        likelihood = likelihood.with_parameters(parameters.bounded(index, lower, upper))
    return likelihood


def is_efficiency(likelihood: Likelihood, index: int) -> bool:
    """Whether a parameter is a binomial chance, with its whole range from 0 to 1."""
    if (likelihood.parameters.lower[index], likelihood.parameters.upper[index]) != (0, 1):
        return False
    return any(each.trials is not None and index in each.parameters for each in likelihood.structure())


def is_cornered(fit: Minimum) -> bool:
    """Whether a bin without events has pulled its yield to zero, where curvature means nothing."""
    predictions = fit.likelihood.predict(fit.x)
    is_emptied = any(p.data_errors is None and p.yields.sum(axis=0).min() < 0 for p in predictions)
    return is_emptied or bool(fit.at_edge[list(fit.likelihood.parameters.pois)].any())
