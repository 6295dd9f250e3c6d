"""From response matrices to the templates of their true bins, and to the true spectrum."""

import re
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from msgspec.structs import replace

from hepstat_cli import journal
from hepstat_cli.errors import InputError, listed, option
from hepstat_cli.readers.histogram import Histogram
from hepstat_cli.readers.response.matrices import AxisName, Layout, MatrixAxis
from hepstat_cli.readers.root.titles import label_of_title
from hepstat_cli.readers.templates.build import Templates
from hepstat_cli.spec.config import Settings
from hepstat_cli.spec.conventions import POI
from hepstat_cli.spec.spectrum import TrueSpectrum
from hepstat_cli.spec.workspace import AdditiveError, Modifier, NormFactor, Sample, StatError, Workspace
from hepstat_cli.syntax.names import fold

MOST_TRUE_BINS = 1000
# Scale factors and weights can take an efficiency a little above 1, but not beyond this.
_HIGHEST_EFFICIENCY = 1.2


class TrueBins:
    """`templates` has a signal for each true bin in place of each response. `numbers` gives their bins."""

    def __init__(
        self, found: Sequence[Templates], layouts: Mapping[str, Layout], stated: AxisName | None
    ) -> None:
        for each in (each for each in found if each.role != "signal" and each.nominal.where in layouts):
            raise InputError("beside a response, it must have one axis", place=each.nominal.where)
        responses = [each for each in found if each.role == "signal"]
        self.where = responses[0].nominal.where
        self.templates = [each for each in found if each.role != "signal"]
        self.numbers: dict[str, int] = {}
        # In each true bin, the events that lie beyond the ends of the reconstructed axis.
        self._missed: list[Histogram] = []
        if all(each.nominal.where in layouts for each in responses):
            observed = {each.channel: each.nominal for each in reversed(self.templates)}
            first, *others = (
                self._split(each, layouts[each.nominal.where], observed.get(each.channel), stated)
                for each in responses
            )
            for axis, each in zip(others, responses[1:], strict=True):
                axis.empty(each.nominal.where).aligned_with(first.empty(self.where))
                if axis.labels != first.labels:
                    raise InputError(f"{each.nominal.where} and {self.where} differ in their true bins")
            self.axis = first
        else:
            self.axis = self._one_each(responses, layouts)
        self._reconstructed = np.zeros(self.axis.bins)
        for each in (each for each in self.templates if each.name in self.numbers):
            self._reconstructed[self.numbers[each.name]] += sum(each.nominal.values)
        for number in np.flatnonzero(self._reconstructed <= 0):
            cause = f"true bin {number} has no reconstructed events, so the data cannot measure it"
            raise InputError(cause, "merge it with a neighbour", self.where)

    def _one_each(self, responses: list[Templates], layouts: Mapping[str, Layout]) -> MatrixAxis:
        """Templates that are one true bin each: in the order of their numbers, or else of the input."""
        names = list(dict.fromkeys(each.name for each in responses))
        if len(names) < 2 or any(each.nominal.where in layouts for each in responses):
            advice = "give a matrix, or a template for each true bin"
            raise InputError("this is no response", advice, self.where)
        if all(len(re.findall(r"\d+", name)) == 1 for name in names):
            names.sort(key=lambda name: int(re.findall(r"\d{1,18}", name)[0]))
        self.numbers = {name: number for number, name in enumerate(names)}
        self.templates += responses
        return MatrixAxis(len(names), labels=names)

    def _split(
        self, response: Templates, layout: Layout, observed: Histogram | None, stated: AxisName | None
    ) -> MatrixAxis:
        whole = response.nominal
        is_transposed = layout.true_axis(observed, stated, whole.where) == "x"
        seen, true = (layout.y, layout.x) if is_transposed else (layout.x, layout.y)
        seen = seen.beside(observed)
        if true.bins > MOST_TRUE_BINS:
            raise InputError(f"it has more true bins than the limit of {MOST_TRUE_BINS}", place=whole.where)
        places = np.arange(len(whole.values)).reshape(layout.x.bins + 2, -1)
        places = places.T if is_transposed else places

        def summed(cells: list[list[int]], axis: MatrixAxis) -> Histogram:
            like = axis.empty(whole.where)
            part = whole.mapped(lambda bins: [sum(bins[k] for k in each) for each in cells])
            return replace(part, axes=like.axes, labels=like.labels)

        for number in range(true.bins):
            name, part = f"{response.name}[{number}]", summed(places[1:-1, [number + 1]].tolist(), seen)
            self.numbers[name] = number
            self.templates.append(replace(response, name=name, nominal=part))
        # Events from beyond the true bins are a background, since no parameter of interest scales them.
        if any((outside := summed(places[1:-1, [0, -1]].tolist(), seen)).values):
            self.templates.append(
                Templates("background", f"{response.name}_outside", response.channel, outside)
            )
        self._missed.append(summed(places[[0, -1], 1:-1].T.tolist(), true))
        return true

    def generated(self) -> Histogram:
        """The true spectrum of a response that holds its missed events in its flow bins."""
        if len(self._missed) != 1:
            raise InputError("only a single matrix can be its own true spectrum", place=self.where)
        (missed,) = self._missed
        return replace(missed, values=(self._reconstructed + missed.values).tolist(), variations={})

    def set_spectrum(self, truth: Histogram) -> list[float]:
        """Check a true spectrum, and return its contents.

        A systematic that changes the true spectrum too is divided by that change, since the cross-section
        that is measured does not depend on the one that was simulated.
        """
        if truth.labels and self.axis.labels and not set(truth.labels) & set(self.axis.labels):
            self.axis = replace(self.axis, labels=truth.labels)
        self.axis = self.axis.beside(truth)
        truth = truth.aligned_with(self.axis.empty(f"the true axis of {self.where}"))
        self.axis = replace(
            self.axis, edges=self.axis.edges or truth.edges, labels=self.axis.labels or truth.labels
        )
        for number, (events, seen) in enumerate(zip(truth.values, self._reconstructed, strict=True)):
            if seen > _HIGHEST_EFFICIENCY * events:
                advice = f"it must hold expected events, as the response does; or see {option('true_axis')}"
                raise truth.fault(number, f"of {events:g} true events, {seen:g} are reconstructed", advice)
        if self._reconstructed.max() <= 1.001 and min(truth.values) > 2:
            raise InputError("it holds probabilities", "multiply them by the true events", self.where)
        known = {
            fold(name)
            for each in self.templates
            if each.name in self.numbers
            for name in each.nominal.variations
        }
        if idle := [name for name in truth.variations if fold(name) not in known]:
            raise InputError(f"it varies with {listed(idle)}, but the response does not", place=truth.where)
        if truth.variations:
            message = f"{listed(truth.variations)} changes it too, so only the response per true event varies"
            journal.warn("varied-true-spectrum", message, truth.where)
        self.templates = [
            replace(each, nominal=_per_true_event(each.nominal, truth, self.numbers[each.name]))
            if each.name in self.numbers
            else each
            for each in self.templates
        ]
        return truth.values

    def unfolding(self, workspace: Workspace, prediction: list[float] | None, unit: str) -> Workspace:
        """The workspace of `templates`, with a POI for each true bin in place of one for all.

        Those have no bounds, which would bias the spectrum and leave it without a covariance.
        """
        pois = [f"{POI}[{number}]" for number in range(self.axis.bins)]
        edges = self.axis.edges if self.axis.edges and (self._missed == [] or not self.axis.labels) else None
        title = label_of_title(self.axis.title) or None
        spectrum = TrueSpectrum(
            pois,
            edges,
            self.axis.labels or self.axis.names or None,
            prediction,
            unit if prediction else None,
            title,
        )
        config = workspace.config.updated(*(Settings(name, [1.0], [(None, None)]) for name in pois))
        channels = [
            replace(each, samples=list(map(partial(self._sample, pois, each.name), each.samples)))
            for each in workspace.channels
        ]
        return replace(workspace, channels=channels).with_config(
            replace(config.with_pois(pois), spectrum=spectrum)
        )

    def _sample(self, pois: list[str], channel: str, sample: Sample) -> Sample:
        """Simulation statistics act on the sum Σ μ·R in a bin, so that one parameter serves all true bins."""

        def changed(modifier: Modifier) -> Modifier:
            if modifier == NormFactor(POI):
                return NormFactor(pois[self.numbers[sample.name]])
            if isinstance(modifier, StatError) and modifier.name.startswith("staterror_"):
                return AdditiveError(f"staterror_response_{channel}", modifier.data)
            return modifier

        return (
            replace(sample, modifiers=list(map(changed, sample.modifiers)))
            if sample.name in self.numbers
            else sample
        )


def _per_true_event(template: Histogram, truth: Histogram, number: int) -> Histogram:
    """With each variation scaled to the nominal number of true events."""
    changes = {fold(name): sides for name, sides in truth.variations.items()}

    def scaled(name: str, side: int) -> list[float] | None:
        bins, varied = template.variations[name][side], changes.get(fold(name), (None, None))[side]
        if not bins or not varied:
            return bins
        if varied[number] <= 0:
            raise truth.fault(number, f"{name} leaves no true events")
        return [value * truth.values[number] / varied[number] for value in bins]

    return replace(
        template, variations={name: (scaled(name, 0), scaled(name, 1)) for name in template.variations}
    )
