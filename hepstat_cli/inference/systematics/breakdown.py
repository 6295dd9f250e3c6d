"""A model's tables: each source's share of the error of each POI.

By default the share of θ is cov(POI, θ)/σ, with σ the width of its constraint. These shares add in quadrature
to the systematic error (Pinto et al., Eur. Phys. J. C 84 (2024) 593, arXiv:2307.04007).
"""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from hepstat_cli import journal
from hepstat_cli.document.results.syst_table import ErrorColumn, ErrorSize, SourceShifts, SystTableResult
from hepstat_cli.errors import NoResultError, UsageError, listed, option
from hepstat_cli.fitting.minimum import Minimum, local_fit
from hepstat_cli.inference.systematics import totals
from hepstat_cli.inference.systematics.centre import Centre, find_centre
from hepstat_cli.inference.systematics.totals import Group, added, as_source, grouped, magnitude
from hepstat_cli.likelihood import Likelihood
from hepstat_cli.likelihood.parameters import Parameters
from hepstat_cli.numerics.arrays import Index
from hepstat_cli.spec.ownership import PrivateNames
from hepstat_cli.spec.typed_table import TypedCell
from hepstat_cli.syntax.names import family_of, stem_of

if TYPE_CHECKING:
    from hepstat_cli.inference.fit.derive import Requested
    from hepstat_cli.inference.systematics.ranking import Ranking

Shifts = tuple[float | None, float | None]
BreakdownMethod = Literal["covariance", "freeze", "impacts"]
# Up to this many parameters, fixing them is cheaper as an update of the covariance than as a refit.
_SMALL_GROUP = 300
# Two searches for one end of an interval agree to this share of the error.
_SAME_ERROR = 1e-5
REGULARISATION = "regularisation"


class BreakdownRequest(Struct, frozen=True, kw_only=True):
    """What to tabulate. `private` names the parameters that no other measurement can share."""

    method: BreakdownMethod = "covariance"
    groups: Sequence[Group] = ()
    external: Sequence[tuple[str, TypedCell]] = ()
    private: PrivateNames = field(default_factory=PrivateNames)
    minos: bool = False
    refitted: int | None = None
    percent: bool = False
    formulas: "Requested | None" = None


def break_down(likelihood: Likelihood, request: BreakdownRequest) -> SystTableResult:
    """A column for each parameter of interest that floats, and for each formula, all from one fit."""
    parameters = likelihood.parameters
    pois = [poi for poi in parameters.pois if not parameters.fixed[poi]] or [parameters.free_poi()]
    if request.formulas:
        likelihood.require_one_shape(option("derive"))
    centre, ranking = find_centre(likelihood, pois, request.formulas), None
    choices: list[list[SourceShifts]] = [[] for _ in centre.names]
    if likelihood.envelopes:
        choices = [_choices(centre.column(number), request) for number in range(len(pois))]
        centre = centre.around(
            local_fit(centre.likelihood.with_members_of(centre.fit.x), centre.data, centre.fit.x)
        )
    if request.method == "impacts":
        from hepstat_cli.inference.systematics.ranking import rank

        ranking = rank(centre, request.refitted)
        centre = ranking.centre
    held = parameters.holding(*pois) if len(centre.names) == 1 else parameters.fixed
    others = [*(each.name for each in choices[0]), *(name for name, _ in request.external)]
    others += _formula_shares(centre) if request.method == "covariance" else ()
    groups = totals.assign(request.groups, [*(parameters.names[i] for i in np.flatnonzero(~held)), *others])
    columns = [_column(centre.column(k), request, groups, ranking, own) for k, own in enumerate(choices)]
    if closures := sorted((c.closure.plus + c.closure.minus) / 2 for c in columns if c.closure):
        shares = " to ".join(dict.fromkeys(f"{each:.0%}" for each in (closures[0], closures[-1])))
        centre.notes.append(f"In quadrature the sources give {shares} of their total.")
    if request.method == "freeze" and _formula_shares(centre):
        centre.notes.append(
            "Constraints on formulas cannot be frozen, and are part of the statistical error."
        )
    notes = centre.notes or None
    return SystTableResult(method=request.method, addition="quadrature", columns=columns, notes=notes)


def _column(
    centre: Centre,
    request: BreakdownRequest,
    groups: dict[str, Group],
    ranking: "Ranking | None",
    choices: list[SourceShifts],
) -> ErrorColumn:
    if ranking:
        column = _ranked(centre, ranking, request, groups)
    else:
        column = (_frozen if request.method == "freeze" else _from_covariance)(centre, request, groups)
    column = _with_sources(column, [*choices, *_external(column, request)], groups)
    column = replace(column, sources=sorted(column.sources, key=magnitude, reverse=True))
    if request.percent and abs(centre.value) < 1e-3 * centre.error:
        raise UsageError(
            f"the best fit of {column.name} is zero", f"try {option('asimov', 1)}", option("percent")
        )
    return in_percent(column) if request.percent else column


def _formula_shares(centre: Centre) -> dict[str, float]:
    """The shift when a constrained formula's datum moves by its error. Penalties add in quadrature."""
    if centre.likelihood.terms[-1].is_counted:
        return {}
    from hepstat_cli.likelihood.formula_constraints import formula_term

    if (term := formula_term(centre.likelihood)) is None:
        return {}
    shifts, shares = term.whitened(centre.fit.x) @ centre.with_poi[term.columns], dict[str, float]()
    for each, shift in zip(term.specs, shifts.tolist(), strict=True):
        name = REGULARISATION if each.penalty else f"{each.formula} = {each.value:g}"
        shares[name] = math.hypot(shares.get(name, 0), shift) if each.penalty or name in shares else shift
    return shares


def in_percent(column: ErrorColumn) -> ErrorColumn:
    """With every error in per cent of the column's value."""
    factor = 100 / abs(column.value or math.inf)

    def scaled(numbers: SourceShifts | ErrorSize, *keys: str) -> dict[str, float]:
        return {key: size * factor for key in keys if (size := getattr(numbers, key)) is not None}

    def size(each: ErrorSize) -> ErrorSize:
        return replace(each, **scaled(each, "plus", "minus", "least_plus", "least_minus"))

    shifts = ("up", "down", "least", "prefit_up", "prefit_down")
    return replace(
        column,
        sources=[replace(each, **scaled(each, *shifts)) for each in column.sources],
        syst=size(column.syst),
        stat=column.stat and size(column.stat),
        total=size(column.total),
        percent=True,
    )


def source_name(parameters: Parameters, index: int) -> str:
    """The row that a parameter belongs to: the bins of a per-bin one share theirs."""
    return (stem_of if parameters.per_bin[index] else family_of)(parameters.names[index])


def _source(centre: Centre, request: BreakdownRequest, index: int, shifts: Shifts) -> SourceShifts:
    name, width = centre.parameters.names[index], float(centre.width[index])
    per_bin = bool(centre.parameters.per_bin[index])
    return SourceShifts(
        name=name,
        up=shifts[0],
        down=shifts[1],
        family=stem_of(name) if per_bin else None,
        private=name in request.private,
        pull=float(centre.fit.x[index] - centre.measured[index]) / width if width else None,
        constraint=float(centre.covariance.errors[index]) / width if width else None,
        free=not width,
    )


def _from_covariance(centre: Centre, request: BreakdownRequest, groups: dict[str, Group]) -> ErrorColumn:
    """cov(POI, θ)/width is the POI's shift when θ's auxiliary measurement moves by its error."""
    sources = []
    for index in centre.nuisances[centre.width[centre.nuisances] > 0].tolist():
        shift = float(centre.with_poi[index] / centre.width[index])
        sources.append(_source(centre, request, index, (shift, 0.0 - shift)))
    sources += [
        SourceShifts(name=k, up=v, down=0.0 - v, private=k == REGULARISATION)
        for k, v in _formula_shares(centre).items()
    ]
    present = {source.name for source in sources} | {name for name, _ in request.external}
    if envelopes := centre.likelihood.envelopes:
        present |= {centre.parameters.names[each.index] for each in envelopes.each}
    filled = {group.name for name, group in groups.items() if name in present}
    if request.method == "covariance" and (empty := {g.name for g in groups.values()} - filled):
        raise UsageError(
            "parameters without a constraint are part of the statistical error here",
            f"{option('method', 'freeze')} gives their share",
            f"{option('group')} {listed(sorted(empty))}",
        )
    syst, total = added(sources), ErrorSize(plus=centre.error, minus=centre.error)
    left = centre.error**2 - syst.plus**2
    stat = math.sqrt(max(left, 0.0))
    reason = None
    if left < -1e-6 * centre.error**2:
        advice = f"use {option('method', 'freeze')}"
        reason = f"the sources exceed the total, as the fit is far from Gaussian; {advice}"
        journal.warn("no-statistical-share", reason)
    return ErrorColumn(
        name=centre.name,
        sources=grouped(sources, groups),
        syst=syst,
        stat=None if reason else ErrorSize(plus=stat, minus=stat),
        total=total,
        reason=reason,
        value=centre.value,
    )


def _ranked(
    centre: Centre, ranking: "Ranking", request: BreakdownRequest, groups: dict[str, Group]
) -> ErrorColumn:
    own, sources = np.isin(ranking.indices, centre.nuisances), []
    rows = ranking.indices[own], ranking.shifts[own, :, centre.number].tolist(), ranking.linear[own]
    for index, shifts, linear in zip(*rows, strict=True):
        up, down, prefit_up, prefit_down = (None if math.isnan(each) else each for each in shifts)
        source = replace(_source(centre, request, index, (up, down)), linear=bool(linear))
        if not source.free:
            source = replace(source, prefit_up=prefit_up, prefit_down=prefit_down)
        if any(map(math.isnan, shifts)):
            source = replace(source, reason="a refit found no minimum")
        sources.append(source)
    return replace(_from_covariance(centre, request, {}), sources=grouped(sources, groups))


def _frozen(centre: Centre, request: BreakdownRequest, groups: dict[str, Group]) -> ErrorColumn:
    """A group's share is what the error loses, in quadrature, when the group is fixed at its best fit."""
    names, members = centre.parameters.names, dict[str, list[int]]()
    for index in centre.nuisances.tolist():
        if group := groups.get(names[index]):
            members.setdefault(group.name, []).append(index)
        elif centre.width[index]:
            members.setdefault(source_name(centre.parameters, index), []).append(index)
    total = frozen_error(centre, centre.nuisances[:0], request.minos)
    sources = []
    for name, indices in members.items():
        share = difference(total, frozen_error(centre, np.array(indices), request.minos))
        source = _source(centre, request, indices[0], (share.plus, 0.0 - share.minus))
        if name != source.name or name in groups:
            private = all(names[i] in request.private for i in indices)
            held = [names[i] for i in indices]
            source = replace(as_source(share), name=name, members=held, private=private)
        elif centre.with_poi[indices[0]] < 0:
            source = replace(source, up=source.down, down=source.up)
        sources.append(source)
    every = np.array([index for indices in members.values() for index in indices], dtype=np.intp)
    stat = frozen_error(centre, every, request.minos)
    syst, summed = difference(total, stat), added(sources)
    closure = None
    if min(syst.plus, syst.minus) > 1e-6 * centre.error:
        closure = ErrorSize(plus=summed.plus / syst.plus, minus=summed.minus / syst.minus)
    return ErrorColumn(
        name=centre.name,
        sources=sources,
        syst=syst,
        stat=stat,
        total=total,
        value=centre.value,
        closure=closure,
    )


def _choices(centre: Centre, request: BreakdownRequest) -> list[SourceShifts]:
    """What the choice in each envelope adds to the profile's interval."""
    fit, envelopes = centre.fit, centre.likelihood.envelopes
    assert envelopes
    centre.likelihood.require_unweighted()
    held = centre.likelihood.with_members_of(fit.x)
    alone, sources = _profile_error(local_fit(held, fit.data, fit.x), centre.poi), []
    for envelope in envelopes.each:
        if len(members := envelope.members(centre.parameters)) > 1:
            freed = replace(held.parameters, fixed=centre.parameters.fixed)
            choosing = held.with_parameters(freed.bounded(envelope.index, members[0], members[-1]))
            whole = _profile_error(local_fit(choosing, fit.data, fit.x), centre.poi)
            sides = (whole.plus, alone.plus), (whole.minus, alone.minus)
            plus, minus = (wide if wide > (1 + _SAME_ERROR) * own else own for wide, own in sides)
            share = difference(ErrorSize(plus=plus, minus=minus), alone)
            name = centre.parameters.names[envelope.index]
            source = replace(as_source(share), name=name, private=name in request.private)
            sources.append(source)
    return sources


def _external(column: ErrorColumn, request: BreakdownRequest) -> list[SourceShifts]:
    """Errors from outside the fit. Per cent are of the best fit."""
    external: list[SourceShifts] = []
    for name, cell in request.external:
        if any(name == source.name for source in (*column.sources, *external)):
            raise UsageError(f"the table already has a source {name!r}", place=option("external"))
        cell = cell.scaled(abs(column.value or 0) / 100, False) if cell.percent else cell
        external.append(replace(totals.from_cell(name, cell), external=True))
    return external


def _with_sources(column: ErrorColumn, more: list[SourceShifts], groups: dict[str, Group]) -> ErrorColumn:
    """With further sources, added in quadrature."""
    if not more:
        return column
    by_group = groups | {group.name: group for group in groups.values()}
    joining = {groups[source.name].name for source in more if source.name in groups}
    sources = grouped([*column.sources, *more], {k: g for k, g in by_group.items() if g.name in joining})
    syst, total = (added([as_source(each), *more]) for each in (column.syst, column.total))
    return replace(column, sources=sources, syst=syst, total=total)


def frozen_error(centre: Centre, group: Index, minos: bool) -> ErrorSize:
    """The POI's error with `group` fixed: from the Hessian, or with `minos` from the profile."""
    covariance = centre.covariance
    group = group[covariance.errors[group] > 0]
    is_update = len(group) <= _SMALL_GROUP and covariance is centre.fit.inverse_hessian
    if not minos and is_update and not covariance.degenerate[group].any():
        unit = covariance.errors[group]
        with_poi = centre.with_poi[group] / unit
        lost = with_poi @ np.linalg.solve(covariance.between(group, group) / unit / unit[:, None], with_poi)
        error = math.sqrt(max(centre.error**2 - float(lost), 0.0))
        return ErrorSize(plus=error, minus=error)

    held = centre.parameters.holding(*group.tolist())
    likelihood = centre.likelihood.with_parameters(replace(centre.parameters, start=centre.fit.x, fixed=held))
    fit = local_fit(likelihood, centre.data)
    if not minos:
        error = centre.around(fit).error
        return ErrorSize(plus=error, minus=error)
    return _profile_error(fit, centre.poi, f"leave out {option('minos')}")


def _profile_error(fit: Minimum, poi: int, advice: str = "") -> ErrorSize:
    from hepstat_cli.fitting.profiler import Profiler

    lower, upper = Profiler(fit.likelihood, fit.data, poi, best=fit).interval(1.0)
    if lower is None or upper is None:
        raise NoResultError("the profile of the parameter of interest never rises by 1", advice)
    return ErrorSize(plus=upper - float(fit.x[poi]), minus=float(fit.x[poi]) - lower)


def difference(whole: ErrorSize, part: ErrorSize) -> ErrorSize:
    """√(whole² − part²) on each side."""
    plus, minus = max(whole.plus**2 - part.plus**2, 0.0), max(whole.minus**2 - part.minus**2, 0.0)
    return ErrorSize(plus=math.sqrt(plus), minus=math.sqrt(minus))
