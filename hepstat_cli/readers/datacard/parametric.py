"""What a datacard makes of its RooFit shapes.

A channel whose shapes all have the same bins stays a channel of templates. Any other becomes a sum of shapes.
"""

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from hepstat_cli import journal
from hepstat_cli.errors import InputError, listed, located, option
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.readers.datacard.card import DATA, Card, CardColumn, Effect, Nuisance
from hepstat_cli.readers.datacard.morphs import (
    StoredVariation,
    morphed,
    morphed_bins,
    morphed_pdf,
    smooth_weights,
)
from hepstat_cli.readers.datacard.processes import Process, check_one_algorithm, is_shape
from hepstat_cli.readers.datacard.shapes import Shapes
from hepstat_cli.readers.datacard.stored import STEPS, StoredShape
from hepstat_cli.readers.datacard.variables import CardTranslation
from hepstat_cli.readers.histogram import Histogram, same_axes
from hepstat_cli.readers.roofit.datasets import channel_data, rows_of, titles_of
from hepstat_cli.readers.roofit.graph import RooDataset, RooNode, RooVariable, in_dependency_order
from hepstat_cli.readers.roofit.histograms import bin_volumes, stepped
from hepstat_cli.readers.roofit.pdfs import binned_shape, step_shares
from hepstat_cli.readers.roofit.rules import RULES
from hepstat_cli.readers.roofit.saved_values import with_data_sources
from hepstat_cli.readers.roofit.translation import Observables, class_of, number, refusal
from hepstat_cli.spec import workspace as spec
from hepstat_cli.spec.joint import JointModel
from hepstat_cli.spec.model import ModelSpec
from hepstat_cli.spec.parametric import (
    MOST_OBSERVABLES,
    Component,
    CountData,
    ParametricChannel,
    ParametricModel,
    Shape,
)
from hepstat_cli.spec.presentation import Presentation
from hepstat_cli.syntax.formula import Formula, quoted

# So many lnN factors make one formula.
_MOST_FACTORS = 100
# A pdf that is the mean of another over each bin.
_AVERAGED = "RooParametricShapeBinPdf"


class RooFitParts:
    """The pdfs, datasets and variables that a card takes from workspaces.

    It adds each `_norm` to the card's factors, and tells `shapes` which channels are `parametric`.
    """

    def __init__(
        self,
        card: Card,
        shapes: Shapes,
        strengths: Iterable[str],
        mass: float | None,
        formulas: Mapping[str, str],
    ) -> None:
        self.card, self.shapes = card, shapes
        with_counts = {column for each in card.nuisances if each.kind == "gmN" for column in each.effects}
        columns = [column for column, rate in card.rates.items() if rate or column in with_counts]
        self._stored = {column: found for column in columns if (found := shapes.stored(column))}
        self._data = {name: data for name in card.channels if (data := self._data_of(name))}
        self._variations: dict[CardColumn, list[StoredVariation]] = {}
        self._channels: list[ParametricChannel] = []
        self._bins: dict[CardColumn, list[str]] = {}
        observables = {name for each in self._data.values() for name in each.variables}
        observables |= {name for each in self._stored.values() for name in each.axes()}
        self.t = t = CardTranslation(RULES, observables, supplied=formulas, card=card)
        norms = {self._norm_name(k): each.norm for k, each in self._stored.items() if each.norm}
        imported = {name: shapes.imported(name, each) for name, each in card.imports.items()}
        t.claim(strengths, mass, norms, imported, [each.pdf for each in self._stored.values() if each.pdf])
        for name in card.channels:
            with located(f"channel {name!r}"):
                self._sort(name, [column for column in columns if column[0] == name])

    def rate_effects(
        self, column: CardColumn, effects: list[tuple[Nuisance, Effect]]
    ) -> list[tuple[Nuisance, Effect]]:
        """A column's effects, less the variations of a pdf that is no histogram. Those are kept here."""
        stored = self._stored.get(column)
        if not stored or stored.is_histogram:
            return effects
        others, own = [], self._variations.setdefault(column, [])
        for nuisance, effect in effects:
            if is_shape(nuisance, effect, column, self.shapes):
                up, down = (self.shapes.stored_variation(column, effect, side) for side in ("Up", "Down"))
                own.append(StoredVariation(nuisance, effect.sides[1], up, down))
            else:
                others.append((nuisance, effect))
        check_one_algorithm([each.nuisance for each in own], f"{column[1]!r} in channel {column[0]!r}")
        self.t.claim_pdfs(side.pdf for each in own for side in (each.up, each.down) if side.pdf)
        return others

    def completed(self, channel: str, process: Process) -> Process:
        """With its `_norm`, and as a parametric histogram with its bins."""
        column, sample, t = (channel, process.sample.name), process.sample, self.t
        if not (stored := self._stored.get(column)) or not stored.pdf:
            return process
        label, modifiers = f"{channel}_{sample.name}", list(sample.modifiers)
        with located(stored.where):
            is_cancelled = self._is_sum_of_bins(column)
            factor = "" if is_cancelled or not stored.norm else self._norm(column, stored.norm)
            if stored.is_parametric_histogram:
                are_shares = stored.pdf.kind == STEPS
                bins = step_shares(stored.pdf, t) if are_shares else t.texts(stored.pdf.members["pars"])
                if variations := self._variations[column]:
                    if are_shares:
                        raise refusal(stored.pdf, "it cannot take a shape line", "vary its coefficients")
                    bins, rates = morphed_bins(t, label, bins, variations)
                    modifiers = _with_rates(modifiers, rates)
                self._bins[column] = bins
                if channel not in self.shapes.parametric:
                    names = [t.name_of(f"{label}_bin{k}", text) for k, text in enumerate(bins)]
                    modifiers.append(spec.BinFactors(stored.pdf.name, names))
                    sample = replace(sample, data=sample.data * len(bins))
                    if not (is_cancelled or are_shares):
                        factor = f"{factor or 1} / ({t.joined(label, '+', bins)})"
            modifiers += [spec.NormFactor(t.name_of(f"{label}_norm", factor))] if factor else []
        return replace(process, sample=replace(sample, modifiers=modifiers))

    def finish(self, sums: Mapping[str, Sequence[Process]], has_data: bool) -> set[str]:
        """Make the parametric channels and complete the card's definitions. Returns the names in those."""
        self._titles: dict[str, str] = {}
        self._channels = [self._channel(name, own, has_data) for name, own in sums.items()]
        self.t.export(self.card.lines["rate"])
        components = (each for channel in self._channels for each in channel.components)
        texts = {text for each in components for text in (each.events or "1", *each.shape.formulas())}
        return {name for text in texts for name in Formula(text).names}

    def joined_to(self, workspace: spec.Workspace) -> ModelSpec:
        """The whole model, from its channels of templates and its configuration."""
        saved = self.card.implied | self.card.imports.keys()
        workspace = workspace.with_config(
            with_data_sources(workspace.config, saved, self._channels, workspace.channels)
        )
        if not self._channels:
            return workspace
        config = workspace.config.presented(Presentation(axes=self._titles))
        model = ParametricModel(config, self._channels)
        return JointModel.of(config, [workspace, model]) if workspace.channels else model

    def _channel(self, name: str, processes: Sequence[Process], has_data: bool) -> ParametricChannel:
        """A channel that is no plain sum of templates."""
        data = self._data[name]
        with located(f"channel {name!r}"):
            over = self._observables(name, data)
            self._titles |= titles_of(name, over)
            own = channel_data(data if has_data else rows_of(data, np.zeros(data.rows, dtype=bool)), over)
            if isinstance(own, CountData):
                # Combine takes any contents for Poisson counts.
                pdfs = (each.pdf for (k, _), each in self._stored.items() if k == name and not each.axes())
                is_averaged = {each.kind for each in pdfs if each} == {_AVERAGED}
                own = replace(own, variances=None, at_centres=not is_averaged)
            components = [
                self._component(name, each, over, isinstance(own, CountData) and not own.at_centres)
                for each in processes
            ]
        return ParametricChannel(name, components, own)

    def _norm(self, column: CardColumn, norm: RooNode) -> str:
        if used := self.t.uses(norm):
            raise refusal(norm, f"it depends on the observable {listed(sorted(used))}")
        return self.t.named(self._norm_name(column)) if isinstance(norm, RooVariable) else self.t.text(norm)

    def _norm_name(self, column: CardColumn) -> str:
        """Combine's name for a process's `_norm`."""
        return f"shape{'Sig' if column[1] in self.card.signals else 'Bkg'}_{column[1]}_{column[0]}__norm"

    def _data_of(self, channel: str) -> RooDataset | None:
        if not (source := self.shapes.covers((channel, DATA))) or not source.is_stored():
            return None
        if not (stored := self.shapes.has((channel, DATA)) and self.shapes.stored((channel, DATA))):
            return None
        if stored.dataset is None:
            raise InputError(f"{stored.where} is a {stored.content.kind}, which cannot be the data")
        return stored.dataset

    def _sort(self, channel: str, columns: list[CardColumn]) -> None:
        """Find a channel's observables, and whether it is one of templates."""
        stored = [self._stored[each] for each in columns if each in self._stored]
        for each in stored:
            if each.dataset and not each.is_histogram:
                advice = "bin it, or fit a pdf to it"
                raise InputError(f"{each.where} is a RooDataSet, which cannot be a shape", advice)
        data, axes = self._data.get(channel), [each.axes() for each in stored]
        used = set[str]().union(*axes, *(self.t.uses(each.pdf) for each in stored if each.pdf))
        known = list(data.variables if data else next(iter(axes), ()))
        names = self.shapes.observables[channel] = [name for name in known if name in used] or known
        if data and not _share_their_bins(axes, data, names):
            self.shapes.parametric.add(channel)
        for each, own in zip(stored, axes, strict=True):
            if not data and not own:
                cause = f"{each.where} is a pdf, so {DATA} must be a RooDataSet or a RooDataHist"
                raise InputError(cause, f"its variables are the observables, even with {option('asimov')}")
            if each.is_parametric_histogram and channel not in self.shapes.parametric:
                (edges,) = own.values()
                empty = Histogram(each.where, [0.0] * (len(edges) - 1), axes=(edges.tolist(),))
                self.shapes.require_bins(channel, empty)
        has_pdfs = channel in self.shapes.parametric or any(each.pdf for each in stored)
        if has_pdfs and channel in self.card.mc_stats:
            del self.card.mc_stats[channel]
            journal.warn("no-mc-errors", f"autoMCStats does nothing in channel {channel!r}, which has pdfs")

    def _is_sum_of_bins(self, column: CardColumn) -> bool:
        """Whether a template's `_norm` is the sum of its bins, which the normalisation then cancels."""
        pdf, norm = self._stored[column].pdf, self._stored[column].norm
        if not (pdf and norm) or (pdf.kind, norm.kind) != ("RooParametricHist", "RooAddition"):
            return False
        if self._variations[column] or column[0] in self.shapes.parametric:
            return False
        return sorted(map(id, norm.members.get("_set", ()))) == sorted(map(id, pdf.members["pars"]))

    def _observables(self, channel: str, data: RooDataset) -> Observables:
        """As in Combine, the data's own variables give the ranges over which the pdfs are normalised."""
        over = {}
        for name in self.shapes.observables[channel]:
            if not isinstance(variable := data.variables[name], RooVariable):
                raise InputError(f"its shapes use the category {name!r}", "make a channel of each state")
            over[name] = variable
        if len(over) > MOST_OBSERVABLES:
            raise InputError(f"it has more than the limit of {MOST_OBSERVABLES} observables: {listed(over)}")
        return over

    def _component(self, channel: str, process: Process, over: Observables, is_averaged: bool) -> Component:
        column, sample, t = (channel, process.sample.name), process.sample, self.t
        stored = self._stored.get(column)
        if stored and stored.pdf and not stored.is_histogram:
            with located(stored.where):
                shape = self._pdf_shape(column, stored.pdf, over, is_averaged)
        else:
            shape = self._template_shape(process, list(stored.axes()) if stored else [], over)
        factors = [quoted(each.name) for each in sample.modifiers if isinstance(each, spec.NormFactor)]
        rates = [_log_normal(each) for each in sample.modifiers if isinstance(each, spec.NormSys)]
        for first in range(0, len(rates), _MOST_FACTORS):
            factors.append(
                t.define(f"lnN_{channel}_{sample.name}", " * ".join(rates[first : first + _MOST_FACTORS]))
            )
        events = t.joined(f"{channel}_{sample.name}", "*", [*factors, number(sum(sample.data))])
        return Component(sample.name, shape, events, sample.name in self.card.signals)

    def _template_shape(self, process: Process, own: list[str], over: Observables) -> Shape:
        histogram, sample = process.histogram, process.sample
        if histogram is None:
            raise InputError(f"{sample.name!r} has no shape, but other processes have pdfs")
        names = list(over) if set(over) <= set(own) or not set(own) <= set(over) else own
        if len(histogram.axes) != len(names):
            raise InputError(f"the axes of {histogram.where} are not the observables {listed(over)}")
        edges, within = list(map(np.array, histogram.axes)), {name: over[name] for name in names}

        def template(contents: list[float]) -> Shape:
            volumes = bin_volumes(edges)
            shape = stepped(
                self.t, list(within.values()), within, edges, np.reshape(contents, volumes.shape) / volumes
            )
            assert shape is not None
            flat = [Shape("flat", of=name) for name in over if name not in within]
            return Shape("product", parts=[shape, *flat]) if flat else shape

        if not (variations := [each for each in sample.modifiers if isinstance(each, spec.HistoSys)]):
            return template(sample.data)
        varied = [template(side) for each in variations for side in each.templates]
        weights = [text for each in variations for text in smooth_weights(each.name, each.scale, each.blend)]
        return morphed(template(sample.data), varied, weights, sample.morph == "log")

    def _pdf_shape(self, column: CardColumn, pdf: RooNode, over: Observables, is_averaged: bool) -> Shape:
        t, variations = self.t, self._variations[column]
        if not t.uses(pdf) & over.keys() and class_of(pdf) != "RooUniform":
            raise refusal(pdf, f"it does not depend on the data's {listed(over)}")
        if others := t.uses(pdf) - over.keys():
            raise refusal(pdf, f"it depends on the observable {listed(sorted(others))}, which the data lack")
        pdfs = [pdf, *(side.pdf for each in variations for side in (each.up, each.down) if side.pdf)]
        for node in in_dependency_order(pdfs):
            if isinstance(node, RooVariable) and node.name in over:
                node.binning = over[node.name].binning
            elif class_of(node) == "RooProdPdf" and (
                loose := [f for f in node.members["_pdfList"] if not t.uses(f)]
            ):
                raise refusal(node, f"its factor {loose[0].name!r} has no observable", "write a param line")
        if column in self._bins:
            ((name, edges),) = self._stored[column].axes().items()
            return binned_shape(over[name], edges, self._bins[column])
        if pdf.kind == _AVERAGED:
            if not is_averaged or variations:
                raise refusal(
                    pdf, "it needs binned data, no shape lines, and no pdf of another class beside it"
                )
            return t.shape(pdf.members["mypdf"], over)
        for each in pdfs:
            self._refuse_yield(each)
        return morphed_pdf(t, pdf, variations, over) if variations else t.shape(pdf, over)

    def _refuse_yield(self, pdf: RooNode) -> None:
        """As in Combine, a pdf must leave the number of events to its rate and its `_norm`."""
        coefficients = pdf.members["_coefList"] if pdf.kind == "RooAddPdf" else []
        is_full = coefficients and len(coefficients) == len(pdf.members["_pdfList"])
        if pdf.kind == "RooExtendPdf" or (is_full and abs(sum(map(self.t.value, coefficients)) - 1) > 1e-4):
            raise refusal(
                pdf, "it has a yield of its own", f"give a plain pdf, and the yield as {pdf.name}_norm"
            )


def _share_their_bins(shapes: list[dict[str, Array]], data: RooDataset, observables: list[str]) -> bool:
    """Whether all shapes have the bins of the data. Events take any bins that span their ranges."""
    binned = [*shapes, StoredShape("", data).axes()] if data.is_binned else shapes
    edges = [
        tuple(each[name].tolist() for name in (observables if each.keys() >= {*observables} else each))
        for each in binned
    ]
    if not all(each and same_axes(each, edges[0]) for each in edges):
        return False
    if data.is_binned or not edges:
        return True
    variables = (data.variables[name] for name in observables)
    ranges = tuple([each.low, each.high] for each in variables if isinstance(each, RooVariable))
    return same_axes(ranges, tuple([each[0], each[-1]] for each in edges[0]))


def _with_rates(modifiers: list[spec.Modifier], rates: list[spec.NormSys]) -> list[spec.Modifier]:
    """With further lnN factors, of which a sample has one for each name."""
    merged, others = {each.name: each for each in rates}, []
    for each in modifiers:
        if isinstance(each, spec.NormSys) and (own := merged.get(each.name)):
            merged[each.name] = replace(
                own, data=spec.NormSysData(own.data.hi * each.data.hi, own.data.lo * each.data.lo)
            )
        else:
            others.append(each)
    return [*others, *merged.values()]


def _log_normal(rate: spec.NormSys) -> str:
    high, low = rate.data.hi, rate.data.lo
    sizes = [high] if math.isclose(high * low, 1, rel_tol=1e-14) else [low, high]
    return f"lnN({', '.join([quoted(rate.name), *(f'{each:.15g}' for each in sizes)])})"
