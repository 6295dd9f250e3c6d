"""The likelihood that a RooFit workspace describes, as a model of ours."""

from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase

import numpy as np
from msgspec.structs import replace

from hepstat_cli.errors import InputError, UsageError, listed, located, option
from hepstat_cli.readers.roofit.choice import Wishes, chosen_config, chosen_data
from hepstat_cli.readers.roofit.components import components_of, without_constraints
from hepstat_cli.readers.roofit.constraints import Auxiliaries, constraints_in
from hepstat_cli.readers.roofit.counting import single_measurements
from hepstat_cli.readers.roofit.datasets import channel_data, in_ranges, rows_of, titles_of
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
from hepstat_cli.readers.roofit.pdfs import factors_of, is_extended, stretches_of
from hepstat_cli.readers.roofit.rules import RULES
from hepstat_cli.readers.roofit.saved_values import with_data_sources
from hepstat_cli.readers.roofit.translation import (
    Observables,
    Translation,
    class_of,
    is_from_text2workspace,
    refusal,
    unknown,
)
from hepstat_cli.spec.conventions import ONLY_CHANNEL
from hepstat_cli.spec.joint import JointModel, Part
from hepstat_cli.spec.model import ModelSpec
from hepstat_cli.spec.parametric import (
    MOST_OBSERVABLES,
    ParametricChannel,
    ParametricModel,
)
from hepstat_cli.spec.presentation import Presentation
from hepstat_cli.spec.workspace import Channel, Measurement, Observation, Workspace, names_in
from hepstat_cli.syntax.formula import quoted


def read_model(workspace: RooFitWorkspace, wishes: Wishes) -> ModelSpec:
    """Templates, shapes or both, as the workspace has them."""
    return read_with_events(workspace, wishes)[0]


def read_with_events(workspace: RooFitWorkspace, wishes: Wishes) -> tuple[ModelSpec, dict[str, RooDataset]]:
    """The model, and by channel of shapes the rows of the dataset that it fits."""
    config = chosen_config(workspace, wishes.pdf)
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
        for name, own, rows in self._channels(pdf):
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
            channels, config = with_template_settings([each for each, _ in self.templates], config)
            observations = [each for _, each in self.templates if each]
            parts.append(
                Workspace(channels, observations, [Measurement(self.config.name or pdf.name, config)])
            )
        parts += [ParametricModel(config, self.shapes)] if self.shapes else []
        return parts[0] if len(parts) == 1 else JointModel.of(config, parts)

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
        t, over = self.t, self._observables(pdf)
        main = without_constraints(pdf, t, over)
        if is_template_sum(main, over) and not t.uses(main) - over.keys():
            name = channel_name(main) if name == ONLY_CHANNEL else name
            self.titles |= titles_of(name, over)
            self.templates.append(template_channel(name, main, over, data, self._name_in_histfactory))
            return
        if not over:
            raise refusal(pdf, "it has no observable")
        for each in in_dependency_order([pdf]):
            if each.is_pdf and stretches_of(normalisation := name_in(each, "_normRange"), over):
                raise refusal(each, f"it is normalised over the range {normalisation!r}", "clear that range")
        prefix, pois = "" if name == ONLY_CHANNEL else f"{name}_", {*self.config.pois, *self.wishes.pois}
        if measured := single_measurements(pdf, t, over, data, prefix, pois):
            self.templates += measured.counts
            self.shapes += measured.channels
            return
        if len(over) > MOST_OBSERVABLES:
            raise refusal(
                pdf, f"it has more than the limit of {MOST_OBSERVABLES} observables: {listed(over)}"
            )
        self.titles |= titles_of(name, over)
        self.fitted[name] = data = in_ranges(data, over)
        own = channel_data(data, over, [each for each in data.columns if each in t.uses(pdf) - over.keys()])
        if data.total or is_extended(pdf):
            components = components_of(pdf, t, over, data.total)
            self.shapes.append(ParametricChannel(name, components, own, is_extended=is_extended(pdf)))
        elif name == ONLY_CHANNEL:
            raise InputError(f"{data!r} has no events, and {pdf!r} is not extended")

    def _observables(self, pdf: RooNode) -> Observables:
        over = {}
        for name in self.data.columns:
            if name in self.t.uses(pdf) and name not in self.conditional:
                if not isinstance(variable := self.variables[name], RooVariable):
                    advice = f"make it conditional with {option('conditional', name)}"
                    raise refusal(pdf, f"it cannot be normalised over the category {name!r}", advice)
                over[name] = variable
        return over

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
