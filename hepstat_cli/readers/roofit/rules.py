"""The rules of every class that can be read."""

from hepstat_cli.readers.roofit import combine_classes, functions, pdfs
from hepstat_cli.readers.roofit.translation import Rules

RULES = Rules({**functions.FORMULAS, **combine_classes.FORMULAS}, {**pdfs.SHAPES, **combine_classes.SHAPES})
