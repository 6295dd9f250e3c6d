"""Components of one form, such as a peak for each production mode, computed as the rows of one batch."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from hepstat_cli.likelihood.shapes.nodes.base import ShapeArguments
from hepstat_cli.likelihood.shapes.term import Contribution, Scope
from hepstat_cli.numerics.dual import Dual, linear

# With more rows than this, NumPy's cost for each call is hidden anyway.
_FEW_ROWS = 12


def together(
    components: Sequence[Contribution], scope: Scope, compute: Callable[[Contribution, ShapeArguments], Any]
) -> Iterator[tuple[Contribution, Any]]:
    """`compute` for those components that share their form and their free parameters with another."""
    groups: dict[object, list[Contribution]] = {}
    for each in components if scope.order and len(scope.x) <= _FEW_ROWS else ():
        if not (each.form and each.events and each.has_plain_yield):
            continue
        free = tuple(tuple(v.first) if isinstance(v, Dual) else () for v in each.arguments(scope).values())
        if any(free):
            groups.setdefault((each.form, free), []).append(each)
    rows = len(scope.x)
    for group in (each for each in groups.values() if len(each) > 1):
        own = [each.arguments(scope) for each in group]
        result = compute(group[0], ShapeArguments({k: _stacked([a[k] for a in own], rows) for k in own[0]}))
        for number, each in enumerate(group):
            yield each, linear(itemgetter(slice(number * rows, (number + 1) * rows)), result)


def _stacked(numbers: list[Any], rows: int) -> Any:
    """Numbers (rows or 1, 1) one below the other."""
    stack = partial(_column, rows=rows)
    if not isinstance(numbers[0], Dual):
        return stack(numbers)
    first = {key: stack([each.first[key] for each in numbers]) for key in numbers[0].first}
    pairs = {key for each in numbers for key in each.second}
    second = {key: stack([each.second.get(key, 0.0) for each in numbers]) for key in pairs}
    return Dual(stack([each.value for each in numbers]), first, second, numbers[0].curved)


def _column(values: list[Any], rows: int) -> Any:
    column = np.empty((len(values), rows, 1))
    for number, value in enumerate(values):
        column[number] = value
    return column.reshape(-1, 1)
