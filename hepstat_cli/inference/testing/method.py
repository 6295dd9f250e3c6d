"""The ways to get a p-value. The command line imports this, so it stays free of NumPy."""

from typing import Literal

PValueMethod = Literal["auto", "asymptotic", "exact", "toys"]
ProfileMethod = Literal["auto", "asymptotic", "toys"]
