"""The parameters of a likelihood."""

from collections.abc import Mapping
from itertools import compress

import numpy as np
from msgspec import Struct
from msgspec.structs import asdict, replace

from hepstat_cli.errors import UsageError, listed, option
from hepstat_cli.numerics.arrays import Array, Mask
from hepstat_cli.syntax.names import require_matching


class Parameters(Struct, frozen=True):
    """Names, starting values and bounds, in the order of a likelihood's parameter vector."""

    names: tuple[str, ...]
    start: Array
    lower: Array
    upper: Array
    fixed: Mask
    per_bin: Mask
    # An upper bound that a file gave a normalisation. It must not cut a limit or an interval short.
    soft_upper: Mask
    # Without a nominal value: `start` comes from the data, and only says where fits begin.
    guessed: Mask
    pois: tuple[int, ...]
    # A method for one POI takes the first of several that floats.
    tests_first: bool = False

    def __len__(self) -> int:
        return len(self.names)

    def index(self, name: str) -> int:
        """The number of the one parameter that `name` matches."""
        if name in self.names:
            return self.names.index(name)
        found, *others = self.matching(name)
        if others:
            names = listed(self.names[index] for index in (found, *others))
            raise UsageError(f"{name!r} matches several parameters", f"name one of {names}")
        return found

    def matching(self, *patterns: str) -> list[int]:
        """The numbers of the parameters that the patterns match. Each must match some."""
        found = set(require_matching(patterns, self.names, "parameter"))
        return [number for number, name in enumerate(self.names) if name in found]

    def free_poi(self, name: str | None = None) -> int:
        """The number of the parameter that a method is to test: `name`, or else the only POI that floats."""
        chosen = self.pois if name is None else (self.index(name),)
        if not chosen:
            advice = f"give a signal, or name one with {option('poi')}"
            raise UsageError("the model has no parameter of interest", advice)
        free = [index for index in chosen if not self.fixed[index]]
        if not free:
            advice = f"free it with {option('range')}, or name another with {option('poi')}"
            raise UsageError(f"the parameter of interest {self.names[chosen[0]]!r} is fixed", advice)
        if len(free) > 1 and not self.tests_first:
            cause = (
                f"this needs one parameter of interest, and there are {listed(self.names[i] for i in free)}"
            )
            raise UsageError(cause, f"choose one with {option('poi')}, and the others are profiled")
        return free[0]

    def with_pois(self, *indices: int) -> "Parameters":
        """With other parameters of interest."""
        return replace(self, pois=indices)

    def among(self, kept: Mask) -> "Parameters":
        """Only some of the parameters, in their order."""
        arrays = {key: each[kept] for key, each in asdict(self).items() if isinstance(each, np.ndarray)}
        pois = tuple(int(kept[:index].sum()) for index in self.pois if kept[index])
        return Parameters(
            tuple(compress(self.names, kept)), pois=pois, tests_first=self.tests_first, **arrays
        )

    def holding(self, *indices: int) -> Mask:
        """The fixed parameters, and these too."""
        held = self.fixed.copy()
        held[list(indices)] = True
        return held

    def bounded(self, index: int, lower: float | None = None, upper: float | None = None) -> "Parameters":
        """With one parameter's bounds moved. `None` leaves a bound where it is."""
        new_lower, new_upper = self.lower.copy(), self.upper.copy()
        if lower is not None:
            new_lower[index] = lower
        if upper is not None:
            new_upper[index] = upper
        start = np.where(self.fixed, self.start, np.clip(self.start, new_lower, new_upper))
        return replace(self, start=start, lower=new_lower, upper=new_upper)

    def opened(self, index: int) -> "Parameters":
        """Without a soft upper bound on one parameter."""
        return self.bounded(index, upper=np.inf) if self.soft_upper[index] else self

    def fixed_at(self, index: int, value: float) -> "Parameters":
        """With one more parameter fixed."""
        guessed = self.guessed & (np.arange(len(self)) != index)
        return replace(self, start=self.start_with(index, value), fixed=self.holding(index), guessed=guessed)

    def start_with(self, index: int, value: float) -> Array:
        """The nominal values, but for one."""
        start = self.start.copy()
        start[index] = value
        return start

    def start_at(self, values: Mapping[str, float]) -> Array:
        """The nominal values, but for those of `values` that name a parameter."""
        return np.array([values.get(*each) for each in zip(self.names, self.start.tolist(), strict=True)])
