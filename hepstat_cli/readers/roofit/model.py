"""The likelihood that a RooFit workspace describes, as a model of ours."""

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase

import numpy as np
from msgspec.structs import replace

from hepstat_cli import journal
from hepstat_cli.errors import InputError, UsageError, listed, located, option
from hepstat_cli.readers.roofit.channels import ChannelBuilder
from hepstat_cli.readers.roofit.choice import (
    Wishes,
    chosen_config,
    chosen_data,
    loose_constraints,
    warn_of_loose_constraints,
)
from hepstat_cli.readers.roofit.constraints import Auxiliaries, constraints_in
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
    with_template_settings,
)
from hepstat_cli.readers.roofit.rules import RULES
from hepstat_cli.readers.roofit.saved_values import with_data_sources
from hepstat_cli.readers.roofit.translation import (
    Translation,
    class_of,
    is_from_text2workspace,
    unknown,
)
from hepstat_cli.spec.joint import JointModel, Part
from hepstat_cli.spec.model import ModelSpec
from hepstat_cli.spec.parametric import (
    ParametricChannel,
    ParametricModel,
)
from hepstat_cli.spec.presentation import Presentation
from hepstat_cli.spec.workspace import Measurement, Workspace, names_in
from hepstat_cli.syntax.formula import quoted

_MOST_NAMED = 8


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
        return assembly.built(pdf), assembly.channels.fitted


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
        self.t = Translation(RULES, data.columns.keys(), constants, snapshot, wishes.formulas)
        variables = {each.name: each for each in nodes if isinstance(each, RooVariable | RooCategory)}
        conditional, pois = (
            {*config.conditional_observables, *wishes.conditional},
            {*config.pois, *wishes.pois},
        )
        self.channels = ChannelBuilder(self.t, variables, data, conditional, wishes.fit_range, pois)

    def built(self, pdf: RooNode) -> ModelSpec:
        t = self.t
        if not t.uses(pdf):
            raise InputError(f"{pdf!r} uses none of the variables of {self.data!r}: {listed(t.columns)}")
        self.channels.add_all(pdf)
        self._warn_of_the_last_fit(pdf)
        if not self.config.name:
            self._check_for_loose_constraints(pdf)
        constraints = Auxiliaries(t, self.channels.in_histfactory)
        external = [self.workspace.nodes[name] for name in self.config.external_constraints]
        constraints.add_connected([*constraints_in(pdf, t), *external], self._used())
        self.channels.templates += constraints.counts
        self.channels.shapes += constraints.channels
        used = self._used() | t.parameters(*(each.formula for each in t.constraints))
        pois = [name for name in self.config.pois if name in used]
        wanted = [name for name in sorted(used) if any(fnmatchcase(name, each) for each in self.wishes.pois)]
        self.channels.shapes = [self._with_signals(each, wanted or pois) for each in self.channels.shapes]
        config, parts = t.config(pois, used).presented(Presentation(axes=self.channels.titles)), list[Part]()
        config = with_data_sources(
            config, used, self.channels.shapes, [each for each, _ in self.channels.templates]
        )
        if self.channels.templates:
            templates, config = with_template_settings([each for each, _ in self.channels.templates], config)
            observations = [each for _, each in self.channels.templates if each]
            parts.append(
                Workspace(templates, observations, [Measurement(self.config.name or pdf.name, config)])
            )
        parts += [ParametricModel(config, self.channels.shapes)] if self.channels.shapes else []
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

    def _check_for_loose_constraints(self, pdf: RooNode) -> None:
        """Without a ModelConfig, only the user knows whether the constraints beside a pdf belong to it."""
        config = dataclasses.replace(self.config, observables=tuple(self.data.columns))
        loose = loose_constraints(self.workspace.nodes, config, self.workspace.top_pdfs())
        if loose and self.wishes.pdf is None:
            whole = "*".join([pdf.name, *(loose if len(loose) <= _MOST_NAMED else ["NAME", "…"])])
            raise UsageError(
                f"{listed(loose)} would constrain the parameters of {pdf.name!r}, which is saved without",
                f"give {option('pdf', whole)}, or {option('pdf', pdf.name)} for no constraint",
            )
        warn_of_loose_constraints(loose, f"to include one, give {option('pdf', f'{pdf.name}*NAME')}")

    def _used(self) -> set[str]:
        """The parameters of the channels so far."""
        components = [each for channel in self.channels.shapes for each in channel.components]
        texts = [text for each in components for text in (each.events or "0", *each.shape.formulas())]
        modifiers = (
            m
            for channel, _ in self.channels.templates
            for sample in channel.samples
            for m in sample.modifiers
        )
        return self.t.parameters(*{*texts, *(quoted(name) for each in modifiers for name in names_in(each))})

    def _with_signals(self, channel: ParametricChannel, pois: list[str]) -> ParametricChannel:
        """A signal is what vanishes with the parameters of interest."""

        def is_signal(events: str | None) -> bool:
            if not events or not self.t.parameters(events).intersection(pois):
                return False
            return self.t.evaluated(events, dict.fromkeys(pois, 0.0)) == 0

        return replace(
            channel, components=[replace(c, signal=is_signal(c.events)) for c in channel.components]
        )
