"""Asimov data at the nuisances that the observed data fit."""

from collections.abc import Mapping
from typing import cast

import numpy as np

from hepstat_cli.errors import UsageError, option
from hepstat_cli.fitting.best_fit import best_fit
from hepstat_cli.fitting.blinded import at_point
from hepstat_cli.fitting.initialise import initialise
from hepstat_cli.fitting.regions import undetermined
from hepstat_cli.likelihood.compile import compile_model
from hepstat_cli.likelihood.soundness import require_sound
from hepstat_cli.spec.config import ALL_DATA
from hepstat_cli.spec.grid import SignalGrid
from hepstat_cli.spec.model import ModelSpec
from hepstat_cli.spec.workspace import Workspace


def with_postfit_data(spec: ModelSpec, values: Mapping[str, float], fitted: Mapping[str, float]) -> ModelSpec:
    """With Asimov data at `values`, and otherwise at the best fit. `fitted` is that fit, if it is known."""
    if isinstance(spec, SignalGrid):
        return spec.edited(lambda each: cast(Workspace, with_postfit_data(each, values, {})))
    model = require_sound(initialise(compile_model(spec)), ())
    if not model.has_data:
        raise UsageError(f"{option('postfit')} needs observed data")
    parameters, names = model.parameters, model.parameters.names
    if fitted.keys() >= set(names):
        x = np.where(parameters.fixed, parameters.start, [fitted[name] for name in names])
    else:
        x = best_fit(model, model.observed).x
    is_set = np.array([name in values for name in names], dtype=bool)
    x = np.array([values.get(*each) for each in zip(names, x.tolist(), strict=True)])
    unknown = undetermined(model) & parameters.guessed & ~is_set
    return at_point(spec, model, x, unknown, ~parameters.fixed & ~is_set, (ALL_DATA,))
