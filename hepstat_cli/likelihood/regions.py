"""What a likelihood leaves out: masked and blinded data, and the terms that still predict them."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from hepstat_cli.likelihood.term import Term, TermData
from hepstat_cli.numerics.arrays import Mask
from hepstat_cli.spec.model import ModelSpec


class Regions(Struct, frozen=True):
    """`whole` has terms for all of `spec`, fitted or not. Blinded data are 0 in them."""

    spec: ModelSpec
    whole: Sequence[tuple[Term, TermData]]
    # The free parameters that no fitted datum depends on. `initialise` finds them, and fixes them.
    undetermined: frozenset[str] = frozenset()


def acting(terms: Sequence[Term], size: int, at_zero: Sequence[int] = ()) -> Mask:
    """The parameters on which these terms depend, while some are zero."""
    acts = np.zeros(size, dtype=bool)
    for channel in (each for term in terms for each in term.structure()):
        # A constraint on a formula has no samples.
        acts[channel.parameters] |= not channel.samples
        for sample in channel.samples:
            acts[sample.parameters] |= sample.filled.any() and not any(map(sample.vanishes_with, at_zero))
    return acts
