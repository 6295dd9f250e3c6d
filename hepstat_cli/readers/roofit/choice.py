"""Which of a workspace's pdfs, datasets and snapshots make the likelihood."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from hepstat_cli import journal
from hepstat_cli.errors import InputError, UsageError, listed, option
from hepstat_cli.readers.roofit.fit_ranges import FitRange
from hepstat_cli.readers.roofit.graph import (
    RooDataset,
    RooFitWorkspace,
    RooModelConfig,
    RooNode,
    RooVariable,
    in_dependency_order,
)
from hepstat_cli.readers.roofit.translation import is_variable

_CONSTRAINTS = (
    "RooGaussian",
    "RooBifurGauss",
    "RooPoisson",
    "RooLognormal",
    "RooGamma",
    "RooMultiVarGaussian",
)


@dataclass(frozen=True)
class Wishes:
    """What the user has asked for. `pdf` may name a ModelConfig, and `data` may come from another file."""

    pdf: str | None = None
    # Pdfs that multiply the likelihood.
    constraints: Sequence[str] = ()
    data: str | RooDataset | None = None
    snapshot: str | None = None
    conditional: Sequence[str] = ()
    fit_range: FitRange = field(default_factory=FitRange)
    # Globs, which stand in for a ModelConfig's parameters of interest.
    pois: Sequence[str] = ()
    # By object or class.
    formulas: Mapping[str, str] = field(default_factory=dict)


def chosen_config(workspace: RooFitWorkspace, wanted: str | None) -> RooModelConfig:
    """The ModelConfig of the pdf. A pdf that has none gets one with nothing but its name."""
    configs = {name: each for name, each in workspace.configs.items() if each.pdf in workspace.nodes}
    if wanted is not None:
        if wanted in configs:
            return configs[wanted]
        if wanted not in workspace.nodes or not workspace.nodes[wanted].is_pdf:
            known = listed([*configs, *(each.name for each in workspace.top_pdfs())])
            raise UsageError(f"{workspace.place} has no pdf {wanted!r}", f"it has {known}", option("pdf"))
        configs = {name: each for name, each in configs.items() if each.pdf == wanted}
        if not configs:
            # A part of a model has the same global observables as the whole.
            known_globals = [name for each in workspace.configs.values() for name in each.global_observables]
            return RooModelConfig("", wanted, global_observables=tuple(known_globals))
    if not configs:
        if not (names := [each.name for each in _main_pdfs(workspace)]):
            raise InputError("the workspace holds no pdf", place=workspace.place)
        return RooModelConfig("", _only(workspace, names, "pdfs that no other uses", "pdf"))
    # Those of the two hypotheses of a test differ only in their snapshots. HS3's analyses differ in more.
    if (
        len({(each.pdf, each.pois, each.data and each.name) for each in configs.values()}) == 1
        or "ModelConfig" in configs
    ):
        return configs.get("ModelConfig") or next(iter(configs.values()))
    return configs[_only(workspace, configs, "ModelConfigs", "pdf")]


def chosen_data(
    workspace: RooFitWorkspace, pdf: RooNode, config: RooModelConfig, wanted: str | RooDataset | None
) -> RooDataset:
    """The one that has a variable of the pdf, and is neither Asimov data nor the histogram of a shape."""
    if isinstance(wanted, RooDataset):
        return wanted
    if (wanted := wanted or config.data) is not None:
        if wanted not in workspace.datasets:
            known = f"it has {listed(workspace.datasets) or 'none'}"
            raise UsageError(f"{workspace.place} has no dataset {wanted!r}", known, option("data"))
        return workspace.datasets[wanted]
    nodes = in_dependency_order([pdf], workspace.place)
    variables = {each.name for each in nodes if is_variable(each)}
    templates = {each.members["_dataHist"].name for each in nodes if each.members.get("_dataHist")}
    names = [name for name in workspace.datasets if "asimov" not in name.lower()]
    names = [name for name in names if name not in templates] or names or list(workspace.datasets)
    names = [name for name in names if workspace.datasets[name].variables.keys() & variables]
    if len(names) > 1 and (needed := variables.intersection(config.observables)):
        names = [name for name in names if needed <= workspace.datasets[name].variables.keys()] or names
    if not names and (row := _present_values(nodes, config)):
        return row
    if "asimov" in (name := _only(workspace, names, f"datasets for {pdf.name!r}", "data")).lower():
        advice = f"to fit that, give {option('data', name)}"
        raise UsageError("its only dataset is an Asimov one", advice, workspace.place)
    return workspace.datasets[name]


def _present_values(nodes: list[RooNode], config: RooModelConfig) -> RooDataset | None:
    """A model of counts alone may keep its data as the values of its observables."""
    if any(each.is_pdf and not each.is_a("RooProdPdf", "RooPoisson", "RooGaussian") for each in nodes):
        return None
    own = {n.name: n for n in nodes if isinstance(n, RooVariable) and n.name in config.observables}
    if not own or not all(each.is_constant for each in own.values()):
        return None
    return RooDataset("observed", dict(own), {name: np.array([each.value]) for name, each in own.items()})


def _main_pdfs(workspace: RooFitWorkspace) -> list[RooNode]:
    """Those that no other uses, but for any that describes only a part of the columns that another does."""
    tops = workspace.top_pdfs()
    if len(tops) < 2:
        return tops
    columns = {name for each in workspace.datasets.values() for name in each.variables}
    used = [columns.intersection(each.name for each in in_dependency_order([pdf])) for pdf in tops]
    return [pdf for pdf, own in zip(tops, used, strict=True) if not any(own < other for other in used)]


def loose_constraints(
    nodes: Mapping[str, RooNode], config: RooModelConfig, candidates: Iterable[RooNode]
) -> list[str]:
    """The `candidates` that are no part of the model, but have a factor on its free parameters alone."""

    def floating(found: Iterable[RooNode]) -> set[str]:
        return {each.name for each in found if isinstance(each, RooVariable) and not each.is_constant}

    used = set(in_dependency_order(nodes[name] for name in (config.pdf or "", *config.external_constraints)))
    free = floating(used) - set(config.observables)

    def constrains(pdf: RooNode) -> bool:
        if pdf in used or not pdf.is_a(*_CONSTRAINTS):
            return False
        own = floating(in_dependency_order([pdf])) - set(config.global_observables)
        return bool(own) and own <= free

    def is_loose(pdf: RooNode) -> bool:
        if not pdf.is_a("RooProdPdf"):
            return constrains(pdf)
        parts = in_dependency_order([pdf])
        # A product that has an observable is another model.
        return not any(each.name in config.observables for each in parts) and any(map(constrains, parts))

    return sorted(pdf.name for pdf in candidates if is_loose(pdf))


def warn_of_loose_constraints(loose: Sequence[str], advice: str) -> None:
    """Name the constraints that a chosen likelihood goes without."""
    if loose:
        cause = f"the likelihood leaves out {listed(loose)}, which would constrain its parameters"
        journal.warn("unused-constraint", f"{cause}; {advice}")


def _only(workspace: RooFitWorkspace, names: Collection[str], what: str, keyword: str) -> str:
    if not names:
        advice = f"give {option('data', 'FILE:DATASET')}" if keyword == "data" else ""
        raise InputError(f"there are no {what}", advice, workspace.place)
    if len(names) > 1:
        advice = f"choose one with {option(keyword)}: {listed(names)}"
        raise UsageError(f"there are {len(names)} {what}", advice, workspace.place)
    return next(iter(names))
