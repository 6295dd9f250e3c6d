"""The rules of every class that can be read."""

from hepstat_cli.readers.roofit import functions, pdfs
from hepstat_cli.readers.roofit.translation import Rules

RULES = Rules({**functions.FORMULAS}, {**pdfs.SHAPES})
