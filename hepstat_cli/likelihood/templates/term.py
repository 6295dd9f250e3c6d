"""Π_bins Poisson(n | ν), for channels whose yields ν are made of templates.

The model is HistFactory's: Cranmer, Lewis, Moneta, Shibata and Verkerke, CERN-OPEN-2012-016.
"""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from msgspec.structs import replace

from hepstat_cli.errors import InputError
from hepstat_cli.likelihood.structure import (
    CONSTANT,
    PROPORTIONAL,
    ChannelStructure,
    FormulaPowers,
    Powers,
    SampleStructure,
    product,
)
from hepstat_cli.likelihood.templates.block import YieldBlock, YieldsAt
from hepstat_cli.likelihood.templates.declare import CompiledChannel, CompiledSample
from hepstat_cli.likelihood.templates.layout import Placement, build_block, pack
from hepstat_cli.likelihood.templates.morph import NonlinearMorphAt
from hepstat_cli.likelihood.term import Derivatives, Deviance, Prediction, Term, TermData
from hepstat_cli.numerics.arrays import Array, Index, Mask
from hepstat_cli.numerics.covariance import Covariance
from hepstat_cli.numerics.poisson import draw_counts, poisson_nll, poisson_offset, poisson_slopes

if TYPE_CHECKING:
    from hepstat_cli.likelihood.derived import Derived
    from hepstat_cli.syntax.formula import Formula

# Parameters that are not one bin's own meet in a dense matrix, whose cost grows with the cube of this.
MAX_SHARED_PARAMETERS = 10_000
# Of a product of some hundred factors in single precision.
ROUGH_ERROR = 3e-6


class TemplateTerm(Term):
    """Its data are the counts of all channels, end to end.

    `numbers` says where its parameters are among the likelihood's `size`. The blocks read an extended vector:
    those parameters, then the quantities that `formulas` derive from them, then a constant 1.
    """

    family = "templates"
    is_counted, is_weighted = True, False

    def __init__(
        self,
        channels: list[CompiledChannel],
        formulas: dict[str, "Formula"],
        numbers: Mapping[str, int],
        size: int,
    ) -> None:
        self.channels, self.numbers, self.size = channels, numbers, size
        self.bins = sum(each.spec.bins for each in channels)
        self._formulas, self._laid_out = formulas, channels
        self._powers = FormulaPowers(formulas)
        self.derived: Derived | None = None
        # How many bins have each parameter as their own. The spare last entry is for the number −1.
        self._uses = np.zeros(size + 1, dtype=int)
        for modifier in (modifier for channel in channels for modifier in channel.per_bin):
            self._uses[modifier.parameters] += 1
            if modifier.tied is not None:
                self._uses[modifier.parameters[modifier.tied]] += 1
        if formulas:
            from hepstat_cli.likelihood import derived

            self.derived = derived.Derived(formulas, numbers, size)
            self._uses[list(self.derived.inputs.values())] += 1
            if self.derived.positional:
                from hepstat_cli.likelihood.templates.position import with_bin_factors

                self._laid_out = [with_bin_factors(channel, self.derived) for channel in channels]
        if named := {name for channel in channels for name, _ in channel.named}:
            from hepstat_cli.likelihood.templates.position import with_shared_factors

            self._uses[[numbers[name] for name in named if name in numbers]] = 2
            self._laid_out = [with_shared_factors(channel, self._entries) for channel in self._laid_out]
        if (shared := len(numbers) - int((self._uses[:-1] == 1).sum())) > MAX_SHARED_PARAMETERS:
            advice = f"the limit is {MAX_SHARED_PARAMETERS}"
            raise InputError(f"{shared} parameters span several bins", advice)

    @cached_property
    def _entries(self) -> dict[str, int]:
        plain = self.derived.formulas if self.derived else {}
        return {**self.numbers, **{name: self.size + k for k, name in enumerate(plain)}}

    @cached_property
    def _placements(self) -> list[list[Placement]]:
        return pack(self._laid_out, self._formulas)

    @cached_property
    def blocks(self) -> list[YieldBlock]:
        """The channels, in the groups that are computed together."""
        quantities = self.derived.by_quantity if self.derived else []
        # A derived quantity is never a bin's own parameter.
        is_shared = np.insert(self._uses > 1, self.size, np.ones(len(quantities), dtype=bool))
        return [build_block(each, self._entries, is_shared, self.derived) for each in self._placements]

    def yields_at(self, x: Array, with_derivatives: bool = False, rough: bool = False) -> Iterator[YieldsAt]:
        """Each block at the points `x`. If `rough`, yields are good to `ROUGH_ERROR` of themselves."""
        quantities, slopes = self.derived.evaluate(x, with_derivatives) if self.derived else (x[:, :0], None)
        z = np.concatenate([x, quantities, np.ones((len(x), 1))], axis=1)
        return (YieldsAt(block, z, slopes, rough) for block in self.blocks)

    def means(self, x: Array) -> Array:
        """ν, (n, bins). Samples with negative yields can make it negative."""
        means = np.empty((len(x), self.bins + 1))
        for yields in self.yields_at(x):
            means[:, yields.block.bins] = yields.mean
        return means[:, :-1]

    def nll(self, x: Array, data: TermData, fixed: Mask) -> Array:
        total: Array = poisson_nll(data[0], self.means(x)).sum(axis=1)
        return total

    def add_derivatives(self, total: Derivatives, x: Array, data: TermData, fixed: Mask, exact: bool) -> None:
        # A spare last column takes the empty slots.
        gradient = np.zeros((len(x), self.size + 1))
        for yields in self.yields_at(x, with_derivatives=True):
            nll, slope, weight = self.by_mean(yields, yields.block.take(data[0]))
            total.nll += nll.sum(axis=1)
            block, diagonal = yields.hessian_block(slope, weight, exact)
            assert block.bins is not None
            gradient[:, block.columns] += (slope[:, None] @ block.bins.jacobian)[:, 0]
            gradient[:, block.bins.own] = slope[:, None] * block.bins.own_jacobian
            total.hessian.diagonal[:, block.columns] += diagonal
            total.hessian.blocks.append(block)
            if yields.mean.min() < 0:
                total.at_wall |= (yields.mean < 0).any(axis=1)
        total.gradient += gradient[:, :-1]

    def near_floors(self, x: Array) -> Index:
        """The parameters of those blocks in which, at the point `x`, a bin is in the corner of its floor."""
        found = [np.empty(0, dtype=np.intp)]
        if any(block.morph.phi for block in self.blocks):
            for yields in self.yields_at(x[None]):
                if isinstance(morph := yields.morph, NonlinearMorphAt) and morph.in_corner.any():
                    found.append(yields.block.parameters)
        return np.concatenate(found)

    def by_mean(self, yields: YieldsAt, counts: Array) -> tuple[Array, Array, Array]:
        """−ln L in each bin of a block, and its first and second derivatives in ν."""
        return poisson_nll(counts, yields.mean), *poisson_slopes(counts, yields.mean)

    def offset(self, data: TermData) -> float:
        return poisson_offset(data[0])

    def expected(self, x: Array) -> TermData:
        return (np.maximum(self.means(x), 0),)

    def sample(self, x: Array, rng: "np.random.Generator") -> TermData:
        # Most batches of toys are drawn at one point.
        means = self.means(x[:1] if (x == x[0]).all() else x)
        return (draw_counts(np.broadcast_to(means, (len(x), self.bins)), rng),)

    def resample(self, data: TermData, count: int, rng: "np.random.Generator") -> TermData:
        return (draw_counts(data[0].repeat(count, axis=0), rng),)

    def predict(
        self, x: Array, data: TermData, fixed: Mask, covariance: Covariance | None
    ) -> list[Prediction]:
        from hepstat_cli.likelihood.templates.propagate import YieldErrors

        found = {}
        blocks = self.yields_at(x[None], covariance is not None)
        for yields, placements in zip(blocks, self._placements, strict=True):
            by_sample = (yields.factor * yields.per_factor)[0]
            errors = YieldErrors(yields, covariance) if covariance else None
            for each in placements:
                channel = each.channel.spec
                count = len(channel.samples)
                spread, among = errors.of_channel(each.lane, count, each.bins) if errors else (None, None)
                found[channel.name] = Prediction(
                    channel=channel.name,
                    samples=[sample.name for sample in channel.samples],
                    data=data[0][0, each.first_bin : each.first_bin + channel.bins],
                    yields=by_sample[each.lane, :count, each.bins],
                    errors=spread,
                    covariance=among,
                    edges=channel.edges,
                )
        return [found[channel.spec.name] for channel in self.channels]

    def misfit(self, x: Array, data: TermData, fixed: Mask) -> Deviance:
        means = self.means(x[None])
        possible = (means > 0) | (data[0] > 0)
        return Deviance(2 * float(poisson_nll(data[0], means).sum()), int(possible.sum()))

    def score_variance(self, x: Array, data: TermData, fixed: Mask) -> Array:
        information = Derivatives.zero(x[None])
        self.add_derivatives(information, x[None], self.expected(x[None]), fixed, exact=True)
        matrix: Array = information.hessian.matrix()[0]
        return matrix

    def structure(self) -> list[ChannelStructure]:
        return self._structure

    def moved(self, numbers: Index, size: int, channels: Mask, data: TermData) -> tuple[Term, TermData]:
        kept = [
            replace(channel, per_bin=[replace(m, parameters=numbers[m.parameters]) for m in channel.per_bin])
            for channel, is_kept in zip(self.channels, channels, strict=True)
            if is_kept
        ]
        places = numbers.tolist()
        known = {name: places[old] for name, old in self.numbers.items() if places[old] >= 0}
        formulas = {name: each for name, each in self._formulas.items() if self._behind(name) <= known.keys()}
        bins = channels.repeat([channel.spec.bins for channel in self.channels])
        return type(self)(kept, formulas, known, size), (data[0][:, bins],)

    def cost(self) -> int:
        return self._cost

    @cached_property
    def _cost(self) -> int:
        return 4 * self.size + sum(
            (len(block.bins) + block.factors.sources.shape[1]) * len(block.columns)
            + 2 * block.morph.nominal.size * (1 + len(block.slots.own))
            + 4 * sum(len(rates.source) for rates in block.factors.rates)
            for block in self.blocks
        )

    @cached_property
    def _structure(self) -> list[ChannelStructure]:
        structure = []
        for channel in self.channels:
            names = {name for sample in channel.samples for name, _ in sample.kinds}
            named = self._numbers_behind(names | {name for name, _ in channel.named})
            samples = [self._sample_structure(channel, row) for row in range(len(channel.samples))]
            per_bin = (modifier.parameters for modifier in channel.per_bin)
            structure.append(ChannelStructure(samples, np.concatenate([named, *per_bin])))
        return structure

    def _sample_structure(self, channel: CompiledChannel, row: int) -> SampleStructure:
        sample = channel.samples[row]
        in_bins = {name for (name, _), rows in channel.named.items() if row in rows}
        filled, curved = sample.filled.copy(), self._numbers_behind(sample.systematics | in_bins)
        parameters, powers = [curved], self._factor_powers(sample)
        for modifier in channel.per_bin:
            acts = modifier.active & (modifier.effect[row] != 0)
            filled |= acts & modifier.additive
            parameters.append(modifier.parameters[acts])
            if acts.sum() == 1 and not modifier.additive:
                index = int(parameters[-1][0])
                own = PROPORTIONAL | CONSTANT if (filled & ~acts).any() else PROPORTIONAL
                powers[index] = product(powers.get(index, CONSTANT), own)
        parameters.append(np.array(list(powers), dtype=np.intp))
        known = {index: each for index, each in powers.items() if index not in curved}
        return SampleStructure(sample.spec.name, filled, np.concatenate(parameters), known)

    def _factor_powers(self, sample: CompiledSample) -> dict[int, Powers]:
        powers: dict[int, Powers] = {}
        for factor in sample.factors:
            for name in self._behind(factor):
                own = self._powers[factor].powers.get(name, CONSTANT)
                powers[self.numbers[name]] = product(powers.get(self.numbers[name], CONSTANT), own)
        return powers

    def _behind(self, name: str) -> set[str]:
        """The parameters that a name stands for: itself, or those of its formula."""
        return self.derived.behind[name] if self.derived and name in self._formulas else {name}

    def _numbers_behind(self, names: set[str]) -> Index:
        names = names.union(*map(self._behind, names & self._formulas.keys()))
        return np.array([self.numbers[name] for name in names if name in self.numbers], dtype=np.intp)
