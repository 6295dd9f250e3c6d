"""The channels of a workspace's pdf: templates, counts or shapes, each with its share of the data."""

from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from hepstat_cli.errors import InputError, listed, located
from hepstat_cli.likelihood.shapes.gaps import outside
from hepstat_cli.readers.roofit.categories import CategoryPdf, efficiency_channel, states_of
from hepstat_cli.readers.roofit.components import (
    as_one,
    coefficient_range,
    components_of,
    without_constraints,
)
from hepstat_cli.readers.roofit.counting import single_measurements
from hepstat_cli.readers.roofit.datasets import channel_data, in_ranges, rows_of, titles_of
from hepstat_cli.readers.roofit.fit_ranges import FitRange, bins_outside, left_out, refuse_range, stretches_of
from hepstat_cli.readers.roofit.functions import name_in
from hepstat_cli.readers.roofit.graph import (
    RooCategory,
    RooDataset,
    RooNode,
    RooVariable,
    in_dependency_order,
)
from hepstat_cli.readers.roofit.histfactory import (
    channel_name,
    is_template_sum,
    template_channel,
)
from hepstat_cli.readers.roofit.pdfs import factors_of, is_extended
from hepstat_cli.readers.roofit.translation import (
    Observables,
    Translation,
    class_of,
    number,
    refusal,
)
from hepstat_cli.readers.roofit.unblinding import blinded_parameters
from hepstat_cli.spec.conventions import ONLY_CHANNEL
from hepstat_cli.spec.parametric import (
    MOST_OBSERVABLES,
    Component,
    CountData,
    ParametricChannel,
)
from hepstat_cli.spec.workspace import Channel, Observation
from hepstat_cli.syntax.ranges import Window


class ChannelBuilder:
    """Gathers `shapes` and `templates`. `variables` are all those of the pdf, by name."""

    def __init__(
        self,
        t: Translation,
        variables: dict[str, RooVariable | RooCategory],
        data: RooDataset,
        conditional: set[str],
        fit_range: FitRange,
        pois: set[str],
    ) -> None:
        self.t, self.variables, self.data = t, variables, data
        self.conditional, self.fit_range, self.pois = conditional, fit_range, pois
        self.shapes: list[ParametricChannel] = []
        self.templates: list[tuple[Channel, Observation | None]] = []
        # The rows behind each channel of shapes, and the titles of the axes.
        self.fitted: dict[str, RooDataset] = {}
        self.titles: dict[str, str] = {}
        # The parameters of HistFactory's channels.
        self.in_histfactory: set[str] = set()

    def add_all(self, pdf: RooNode) -> None:
        """Those of the whole model."""
        channels = list(self._split(pdf))
        fitted = {
            k: v for k, v in self.variables.items() if k in self.t.columns and k not in self.conditional
        }
        self.fit_range.check(fitted, [name for name, _, _ in channels])
        for name, own, rows in channels:
            with located(f"channel {name!r}" if name != ONLY_CHANNEL else ""):
                self._add(name, own, rows)

    def _split(self, pdf: RooNode) -> Iterator[tuple[str, RooNode, RooDataset]]:
        """Each state of a RooSimultaneous with its pdf and its rows, or else the whole."""
        main = [each for each, _ in factors_of(pdf, self.t) if self.t.uses(each)]
        if len(main) > 1 or class_of(main[0]) != "RooSimultaneous":
            yield ONLY_CHANNEL, pdf, self.data
            return
        index = main[0].members["_indexCat"]
        # The label of a RooSuperCategory joins those of its parts, as in {a;b}.
        parts = [each for each in in_dependency_order([index]) if isinstance(each, RooCategory)]
        if class_of(index) not in ("RooCategory", "RooSuperCategory"):
            raise refusal(index, "a RooSimultaneous is read only with a category of the data")
        if missing := [each.name for each in parts if each.name not in self.data.columns]:
            raise InputError(f"{self.data!r} lacks the category {missing[0]!r} of {main[0]!r}")
        self.conditional |= {each.name for each in parts}
        for label, own in main[0].members["_pdfProxyList"].items():
            kept = np.ones(self.data.rows, dtype=bool)
            for part, state in zip(
                parts, [label] if parts == [index] else label[1:-1].split(";"), strict=True
            ):
                stored = self.data.variables[part.name]
                states = stored.states if isinstance(stored, RooCategory) else part.states
                kept &= self.data.columns[part.name] == states.get(state, np.nan)
            yield label, own, self.data.by_state.get(label) or rows_of(self.data, kept)

    def _add(self, name: str, pdf: RooNode, data: RooDataset) -> None:
        t = self.t
        used = {k: self.variables[k] for k in t.columns if k in t.uses(pdf) and k not in self.conditional}
        over = {k: each for k, each in used.items() if isinstance(each, RooVariable)}
        main = without_constraints(pdf, t, used)
        if class_of(main) == "RooEfficiency":
            refuse_range(main, self.fit_range.in_channel(name, over))
            self.shapes.append(efficiency_channel(name, main, t, data))
            return
        if not over:
            raise refusal(pdf, "it has no continuous observable")
        window = self._window(name, pdf, over)
        if is_template_sum(main, over) and not t.uses(main) - over.keys():
            self._add_templates(
                channel_name(main) if name == ONLY_CHANNEL else name, main, over, data, window
            )
            return
        prefix = "" if name == ONLY_CHANNEL else f"{name}_"
        if measured := single_measurements(pdf, t, over, data, prefix, self.pois):
            refuse_range(main, window)
            self._refuse_blinded(pdf)
            self.templates += measured.counts
            self.shapes += measured.channels
            return
        if len(over) > MOST_OBSERVABLES:
            raise refusal(
                pdf, f"it has more than the limit of {MOST_OBSERVABLES} observables: {listed(over)}"
            )
        data = in_ranges(data, over)
        if not data.total and not is_extended(pdf):
            if name == ONLY_CHANNEL:
                raise InputError(f"{data!r} has no events, and {pdf!r} is not extended")
            return
        categories = {k: each for k, each in used.items() if isinstance(each, RooCategory)}
        if window and t.uses(pdf) & self.conditional and not is_extended(pdf) and not categories:
            self.shapes.append(self._between_gaps(name, main, data, over, window))
            return
        # Where only a part of the events is counted, their total floats, which comes to the same.
        is_scaled = not is_extended(pdf) and bool(window or categories or coefficient_range(main, over))
        events = t.new_yield(f"{name}_events", data.total) if is_scaled else number(data.total)
        if categories:
            split = CategoryPdf(main, t, over, categories)
            for label, state in states_of(categories):
                rows = rows_of(data, np.all([data.columns[k] == index for k, index in state.items()], axis=0))
                self._add_shapes(prefix + label, pdf, split.components(state, events), rows, window, True)
        else:
            components = components_of(pdf, t, over, events, window)
            self._add_shapes(name, pdf, components, data, window, is_scaled or is_extended(pdf))

    def _window(self, name: str, pdf: RooNode, over: Observables) -> dict[str, Window]:
        """What is fitted of the observables: by default, the range that the pdf is normalised over."""
        whole = stretches_of(name_in(pdf, "_normRange"), over)
        for each in in_dependency_order([pdf]):
            if each.is_pdf and (normalisation := name_in(each, "_normRange")):
                own = {k: v for k, v in over.items() if k in self.t.uses(each)}
                if stretches_of(normalisation, own) not in ({}, {k: whole[k] for k in own if k in whole}):
                    raise refusal(each, f"it alone is normalised over {normalisation!r}", "clear that range")
        return self.fit_range.in_channel(name, over) if self.fit_range else whole

    def _between_gaps(
        self, name: str, pdf: RooNode, data: RooDataset, over: Observables, window: dict[str, Window]
    ) -> ParametricChannel:
        """A conditional pdf in a fit range. It is normalised there for each event, which no mask can do."""
        gaps = {k: left_out(each, over[k]) for k, each in window.items()}
        data = rows_of(data, np.all([outside(each, data.columns[k]) for k, each in gaps.items()], axis=0))
        own = channel_data(data, over, sorted(self.t.uses(pdf) & self.conditional))
        own = replace(own, observables=[replace(o, gaps=gaps.get(o.name, [])) for o in own.observables])
        self.titles |= titles_of(name, over)
        whole = Component(pdf.name, self.t.shape(pdf, over), number(data.total))
        return ParametricChannel(name, [whole], own, is_extended=False)

    def _add_templates(
        self, name: str, pdf: RooNode, over: Observables, data: RooDataset, window: dict[str, Window]
    ) -> None:
        self._refuse_blinded(pdf)
        self.titles |= titles_of(name, over)
        channel, observation = template_channel(name, pdf, over, data, self._name_in_histfactory)
        if window and channel.edges:
            channel = replace(channel, masked=bins_outside(window[next(iter(over))], channel.edges) or None)
        else:
            refuse_range(pdf, window)
        self.templates.append((channel, observation))

    def _add_shapes(
        self,
        name: str,
        pdf: RooNode,
        components: list[Component],
        data: RooDataset,
        window: dict[str, Window],
        extended: bool,
    ) -> None:
        t, nodes = self.t, in_dependency_order([pdf])
        used = {k: self.variables[k] for k in t.columns if k in t.uses(pdf)}
        conditions = [k for k in used if k in self.conditional]
        over = {k: each for k, each in used.items() if isinstance(each, RooVariable) and k not in conditions}
        self.titles |= titles_of(name, over)
        self.fitted[name], own = data, channel_data(data, over, conditions)
        edges = {each.name: each.edges for each in own.observables} if isinstance(own, CountData) else {}
        if isinstance(own, CountData) and any(class_of(each) == "RooBinSamplingPdf" for each in nodes):
            own = replace(own, at_centres=False)
        masked = {k: rest for k, each in window.items() if (rest := left_out(each, over[k], edges.get(k)))}
        if blinded_parameters(nodes, t) & t.parameters(*(each.events or "0" for each in components)):
            components = [as_one(pdf.name, components, t)]
        self.shapes.append(ParametricChannel(name, components, own, masked, is_extended=extended))

    def _name_in_histfactory(self, node: RooNode) -> str:
        text = self.t.text(node)
        self.in_histfactory |= self.t.parameters(text)
        return self.t.name_of(node.name, text)

    def _refuse_blinded(self, pdf: RooNode) -> None:
        if hidden := blinded_parameters(in_dependency_order([pdf]), self.t):
            raise refusal(pdf, f"the yields of its samples would show the blinded {listed(sorted(hidden))}")
