"""The rules of every class that can be read."""

from hepstat_cli.readers.roofit import combine_classes, decays, functions, pdfs, unblinding
from hepstat_cli.readers.roofit.translation import Rules

RULES = Rules(
    {**functions.FORMULAS, **unblinding.UNBLINDING, **combine_classes.FORMULAS},
    {**pdfs.SHAPES, **decays.DECAY_SHAPES, **combine_classes.SHAPES},
)
