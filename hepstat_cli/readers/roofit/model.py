"""The likelihood that a RooFit workspace describes, as a model of ours."""

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase

import numpy as np
from msgspec.structs import replace

from hepstat_cli import journal
from hepstat_cli.errors import InputError, UsageError, listed, located, option
from hepstat_cli.likelihood.shapes.gaps import outside
from hepstat_cli.readers.roofit.categories import CategoryPdf, efficiency_channel, states_of
from hepstat_cli.readers.roofit.choice import Wishes, chosen_config, chosen_data, warn_of_loose_constraints
from hepstat_cli.readers.roofit.components import (
    as_one,
    coefficient_range,
    components_of,
    without_constraints,
)
from hepstat_cli.readers.roofit.constraints import Auxiliaries, constraints_in
from hepstat_cli.readers.roofit.counting import single_measurements
from hepstat_cli.readers.roofit.datasets import channel_data, in_ranges, rows_of, titles_of
from hepstat_cli.readers.roofit.fit_ranges import bins_outside, left_out, refuse_range, stretches_of
from hepstat_cli.readers.roofit.functions import name_in
from hepstat_cli.readers.roofit.graph import (
    RooCategory,
    RooDataset,
    RooFitWorkspace,
    RooModelConfig,
    RooNode,
    RooVariable,
    in_dependency_order,
)
from hepstat_cli.readers.roofit.histfactory import (
    channel_name,
    is_template_sum,
    template_channel,
    with_template_settings,
)
from hepstat_cli.readers.roofit.pdfs import factors_of, is_extended
from hepstat_cli.readers.roofit.rules import RULES
from hepstat_cli.readers.roofit.saved_values import with_data_sources
from hepstat_cli.readers.roofit.translation import (
    Observables,
    Translation,
    class_of,
    is_from_text2workspace,
    number,
    refusal,
    unknown,
)
from hepstat_cli.readers.roofit.unblinding import blinded_parameters
from hepstat_cli.spec.conventions import ONLY_CHANNEL
from hepstat_cli.spec.joint import JointModel, Part
from hepstat_cli.spec.model import ModelSpec
from hepstat_cli.spec.parametric import (
    MOST_OBSERVABLES,
    Component,
    CountData,
    ParametricChannel,
    ParametricModel,
)
from hepstat_cli.spec.presentation import Presentation
from hepstat_cli.spec.workspace import Channel, Measurement, Observation, Workspace, names_in
from hepstat_cli.syntax.formula import quoted
from hepstat_cli.syntax.ranges import Window


def read_model(workspace: RooFitWorkspace, wishes: Wishes) -> ModelSpec:
    """Templates, shapes or both, as the workspace has them."""
    return read_with_events(workspace, wishes)[0]


def read_with_events(workspace: RooFitWorkspace, wishes: Wishes) -> tuple[ModelSpec, dict[str, RooDataset]]:
    """The model, and by channel of shapes the rows of the dataset that it fits."""
    config = chosen_config(workspace, wishes.pdf)
    config = dataclasses.replace(
        config, external_constraints=(*config.external_constraints, *wishes.constraints)
    )
    pdf = workspace.nodes[config.pdf or ""]
    with located(workspace.place), well_formed(), np.errstate(all="ignore"):
        nodes = in_dependency_order([pdf])
        if made := next(filter(is_from_text2workspace, nodes), None):
            raise unknown(made)
        assembly = _Assembly(
            workspace, config, chosen_data(workspace, pdf, config, wishes.data), wishes, nodes
        )
        return assembly.built(pdf), assembly.fitted


@contextmanager
def well_formed() -> Iterator[None]:
    """Rules take the members of each class on trust. A file in which they differ is refused here."""
    try:
        yield
    except (LookupError, AttributeError, TypeError, ValueError, ArithmeticError) as error:
        cause = f"an object does not have the members of its class ({type(error).__name__}: {error})"
        raise InputError(cause, "the workspace is damaged, or from a version that cannot be read") from None


class _Assembly:
    def __init__(
        self,
        workspace: RooFitWorkspace,
        config: RooModelConfig,
        data: RooDataset,
        wishes: Wishes,
        nodes: list[RooNode],
    ) -> None:
        self.workspace, self.config, self.data, self.wishes = workspace, config, data, wishes
        self.variables = {each.name: each for each in nodes if isinstance(each, RooVariable | RooCategory)}
        if wishes.snapshot is not None and wishes.snapshot not in workspace.snapshots:
            known = f"it has {listed(workspace.snapshots) or 'none'}"
            raise UsageError(
                f"{workspace.place} has no snapshot {wishes.snapshot!r}", known, option("snapshot")
            )
        if unused := [name for name in wishes.conditional if name not in data.columns]:
            known = f"it has {listed(data.columns)}"
            raise UsageError(f"{data!r} has no variable {unused[0]!r}", known, option("conditional"))
        if unused := list(wishes.formulas.keys() - {k for n in nodes for k in (n.name, n.kind, class_of(n))}):
            raise UsageError(f"the pdf has no class or object {unused[0]!r}", place=option("class_formula"))
        snapshot = {} if wishes.snapshot is None else workspace.snapshots[wishes.snapshot]
        saved = (snapshot.get(name) or workspace.nodes.get(name) for name in config.global_observables)
        constants = {each.name: each.value for each in saved if isinstance(each, RooVariable)}
        constants |= data.global_observables
        self.conditional = {*config.conditional_observables, *wishes.conditional}
        self.t = Translation(RULES, data.columns.keys(), constants, snapshot, wishes.formulas)
        self.shapes: list[ParametricChannel] = []
        self.fitted: dict[str, RooDataset] = {}
        self.titles: dict[str, str] = {}
        self.templates: list[tuple[Channel, Observation | None]] = []
        # The parameters of HistFactory's channels.
        self.in_histfactory: set[str] = set()

    def built(self, pdf: RooNode) -> ModelSpec:
        t = self.t
        if not t.uses(pdf):
            raise InputError(f"{pdf!r} uses none of the variables of {self.data!r}: {listed(t.columns)}")
        channels = list(self._channels(pdf))
        columns = {k: v for k, v in self.variables.items() if k in t.columns and k not in self.conditional}
        self.wishes.fit_range.check(columns, [name for name, _, _ in channels])
        self._warn_of_the_last_fit(pdf)
        for name, own, rows in channels:
            with located(f"channel {name!r}" if name != ONLY_CHANNEL else ""):
                self._add_channel(name, own, rows)
        constraints = Auxiliaries(t, self.in_histfactory)
        external = [self.workspace.nodes[name] for name in self.config.external_constraints]
        constraints.add_connected([*constraints_in(pdf, t), *external], self._used())
        self.templates += constraints.counts
        self.shapes += constraints.channels
        used = self._used() | t.parameters(*(each.formula for each in t.constraints))
        pois = [name for name in self.config.pois if name in used]
        wanted = [name for name in sorted(used) if any(fnmatchcase(name, each) for each in self.wishes.pois)]
        self.shapes = [self._with_signals(each, wanted or pois) for each in self.shapes]
        config, parts = t.config(pois, used).presented(Presentation(axes=self.titles)), list[Part]()
        config = with_data_sources(config, used, self.shapes, [each for each, _ in self.templates])
        if self.templates:
            templates, config = with_template_settings([each for each, _ in self.templates], config)
            observations = [each for _, each in self.templates if each]
            parts.append(
                Workspace(templates, observations, [Measurement(self.config.name or pdf.name, config)])
            )
        parts += [ParametricModel(config, self.shapes)] if self.shapes else []
        return parts[0] if len(parts) == 1 else JointModel.of(config, parts)

    def _warn_of_the_last_fit(self, pdf: RooNode) -> None:
        """A workspace does not say how it was fitted, but may hold traces of that."""
        if (
            (last := pdf.attributes.get("fitrange"))
            and not self.wishes.fit_range
            and not name_in(pdf, "_normRange")
        ):
            cause = "RooFit last fitted it in a part of its range, and this fit takes all"
            journal.warn("fit-range", f"{cause}; for that part, give {option('window', last)}", repr(pdf))
        if not self.config.name:
            config = dataclasses.replace(self.config, observables=tuple(self.data.columns))
            advice = f"to include one, give {option('pdf', f'{pdf.name}*NAME')}"
            warn_of_loose_constraints(self.workspace.nodes, config, self.workspace.top_pdfs(), advice)

    def _used(self) -> set[str]:
        """The parameters of the channels so far."""
        components = [each for channel in self.shapes for each in channel.components]
        texts = [text for each in components for text in (each.events or "0", *each.shape.formulas())]
        modifiers = (
            m for channel, _ in self.templates for sample in channel.samples for m in sample.modifiers
        )
        return self.t.parameters(*{*texts, *(quoted(name) for each in modifiers for name in names_in(each))})

    def _channels(self, pdf: RooNode) -> Iterator[tuple[str, RooNode, RooDataset]]:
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

    def _add_channel(self, name: str, pdf: RooNode, data: RooDataset) -> None:
        t = self.t
        used = {k: self.variables[k] for k in t.columns if k in t.uses(pdf) and k not in self.conditional}
        over = {k: each for k, each in used.items() if isinstance(each, RooVariable)}
        main = without_constraints(pdf, t, used)
        if class_of(main) == "RooEfficiency":
            refuse_range(main, self.wishes.fit_range.in_channel(name, over))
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
        prefix, pois = "" if name == ONLY_CHANNEL else f"{name}_", {*self.config.pois, *self.wishes.pois}
        if measured := single_measurements(pdf, t, over, data, prefix, pois):
            refuse_range(main, window)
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
        return self.wishes.fit_range.in_channel(name, over) if self.wishes.fit_range else whole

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

    def _with_signals(self, channel: ParametricChannel, pois: list[str]) -> ParametricChannel:
        """A signal is what vanishes with the parameters of interest."""

        def is_signal(events: str | None) -> bool:
            if not events or not self.t.parameters(events).intersection(pois):
                return False
            return self.t.evaluated(events, dict.fromkeys(pois, 0.0)) == 0

        return replace(
            channel, components=[replace(c, signal=is_signal(c.events)) for c in channel.components]
        )
