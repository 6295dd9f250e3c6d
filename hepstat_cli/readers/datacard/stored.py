"""The objects in RooFit workspaces that a datacard names, and those of them that are histograms."""

import numpy as np
from msgspec import Struct

from hepstat_cli.errors import InputError, listed
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.readers.histogram import Histogram
from hepstat_cli.readers.linked import LinkedFiles
from hepstat_cli.readers.roofit.combine_classes import edges_of
from hepstat_cli.readers.roofit.graph import RooDataset, RooFitWorkspace, RooNode, RooVariable
from hepstat_cli.readers.roofit.histograms import bin_volumes, histogram_of
from hepstat_cli.readers.roofit.stored import workspace_paths

STEPS = "RooParametricStepFunction"


class StoredShape(Struct, frozen=True):
    """A dataset or a pdf. A pdf's `norm` multiplies its rate."""

    where: str
    content: RooDataset | RooNode
    norm: RooNode | None = None

    @property
    def pdf(self) -> RooNode | None:
        return self.content if isinstance(self.content, RooNode) else None

    @property
    def dataset(self) -> RooDataset | None:
        return self.content if isinstance(self.content, RooDataset) else None

    @property
    def is_histogram(self) -> bool:
        """Whether it has fixed contents in bins."""
        if isinstance(self.content, RooDataset):
            return self.content.is_binned
        if self.content.kind != "RooHistPdf" or self.content.members.get("_intOrder"):
            return False
        return all(isinstance(each, RooVariable) for each in self.content.members["_pdfObsList"])

    @property
    def is_parametric_histogram(self) -> bool:
        """Whether each bin is a parameter or a function of some."""
        return self.content.kind in ("RooParametricHist", STEPS)

    def axes(self) -> dict[str, Array]:
        """The edges of each observable; nothing, unless it has bins."""
        if self.pdf and self.pdf.kind == STEPS:
            return {self.pdf.members["_x"].name: np.asarray(self.pdf.members["_limits"], dtype=float)}
        if self.pdf and self.is_parametric_histogram:
            return {self.pdf.members["x"].name: edges_of(self.pdf)}
        return self._contents()[0] if self.is_histogram else {}

    def histogram(self, observables: list[str], like: Histogram | None = None) -> Histogram:
        """With its axes in the order of a channel's `observables`, and summed over any others.

        Events take the bins of `like`.
        """
        if self.dataset and not self.is_histogram and like:
            return self._binned(observables, like)
        if not self.is_histogram:
            raise InputError(f"{self.where} is a {self.content.kind}, but a histogram is needed here")
        axes, values, squares = self._contents()
        kept = observables if observables and set(observables) <= axes.keys() else list(axes)
        order = [list(axes).index(name) for name in dict.fromkeys([*kept, *axes])]

        def flat(array: Array) -> list[float]:
            summed: list[float] = (
                array.transpose(order).sum(axis=tuple(range(len(kept), len(axes)))).ravel().tolist()
            )
            return summed

        if not np.isfinite(values).all():
            raise InputError("a bin is not a finite number", place=self.where)
        edges = tuple(axes[name].tolist() for name in kept)
        return Histogram(self.where, flat(values), None if squares is None else flat(squares), edges)

    def _binned(self, observables: list[str], like: Histogram) -> Histogram:
        assert self.dataset is not None
        if len(like.axes) != len(observables):
            raise InputError(
                f"{self.where} has {listed(observables)}, which are not the axes of {like.where}"
            )
        events = np.column_stack([self.dataset.columns[name] for name in observables])
        if (events < [each[0] for each in like.axes]).any() or (
            events > [each[-1] for each in like.axes]
        ).any():
            raise InputError(f"{self.where} has events outside the bins of {like.where}")
        counts = np.histogramdd(events, list(map(np.array, like.axes)), weights=self.dataset.weights)[0]
        return Histogram(self.where, counts.ravel().tolist(), axes=like.axes)

    def _contents(self) -> tuple[dict[str, Array], Array, Array | None]:
        """A pdf's contents add up to 1."""
        if isinstance(self.content, RooNode):
            taken, edges, heights = histogram_of(self.content)
            values = heights * bin_volumes(edges)
            if not values.sum() > 0:
                raise InputError("its histogram is empty", "set its rate to 0 to leave it out", self.where)
            return dict(zip((each.name for each in taken), edges, strict=True)), values / values.sum(), None
        data = self.content
        axes = {
            name: each.binning.edges() if isinstance(each, RooVariable) else np.arange(len(each.states) + 1.0)
            for name, each in data.variables.items()
        }
        values = np.zeros(data.shape) if data.weights is None else data.weights.reshape(data.shape)
        return axes, values, None if data.sumw2 is None else data.sumw2.reshape(data.shape)


def workspace_in(files: LinkedFiles, file: str, name: str) -> RooFitWorkspace:
    """The workspace that stands before a colon."""
    root = files.root(file)
    if (kind := root.class_of(name)) is None:
        known = f"it has {listed(paths)}" if (paths := workspace_paths(root)) else ""
        raise InputError(f"{root.name} has no workspace {name[:200]!r}", known)
    if kind != "RooWorkspace":
        cause = f"{root.name}:{name} is a {kind}, but what stands before a colon must be a RooWorkspace"
        raise InputError(cause, "fill a histogram or a RooDataSet from it" if kind == "TTree" else "")
    return files.workspace(file, name)


def stored_shape(files: LinkedFiles, file: str, path: str) -> StoredShape | None:
    """The dataset or the pdf at WORKSPACE:OBJECT, if there is one."""
    workspace, name = workspace_in(files, file, path.partition(":")[0]), path.partition(":")[2]
    where = f"{workspace.place}:{name}"
    if name in workspace.datasets:
        return StoredShape(where, workspace.datasets[name])
    if name not in workspace.nodes:
        return None
    if not (node := workspace.nodes[name]).is_pdf:
        raise InputError(f"{where} is a {node.kind}, which is neither a dataset nor a pdf")
    return StoredShape(where, node, workspace.nodes.get(f"{name}_norm"))
