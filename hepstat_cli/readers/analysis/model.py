"""An analysis as a workspace, or as one for each signal point."""

import math
from collections.abc import Collection, Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from hepstat_cli.errors import located
from hepstat_cli.readers.analysis import keys
from hepstat_cli.readers.analysis.entries import nearest
from hepstat_cli.readers.analysis.histograms import HistogramStore
from hepstat_cli.readers.analysis.merging import merged
from hepstat_cli.readers.analysis.modifiers import modifiers_of, parameter_names
from hepstat_cli.readers.analysis.points import AnalysisPoint
from hepstat_cli.readers.analysis.requests import Request, SampleRequests, request, sample_requests
from hepstat_cli.readers.histogram import Histogram
from hepstat_cli.readers.linked import errors_of, in_order_of_bins
from hepstat_cli.spec.config import Config, Settings
from hepstat_cli.spec.presentation import Presentation
from hepstat_cli.spec.workspace import (
    Channel,
    Measurement,
    Modifier,
    NormFactor,
    Observation,
    Sample,
    StatError,
    Workspace,
)

MAX_HISTOGRAMS = 2_000_000
MAX_BINS = 50_000_000


class AnalysisModel:
    """The models of an analysis: one for each of `points`, or a single one if there are none."""

    def __init__(
        self, analysis: keys.Analysis, points: list[AnalysisPoint], histograms: HistogramStore
    ) -> None:
        self._analysis, self._histograms = analysis, histograms
        self._texts = [point.texts for point in points] or [{}]
        self._data = next((each for each in analysis.samples if each.data), None)
        self._simulated = {
            region.name: [each for each in analysis.samples if not each.data and region.name in each.regions]
            for region in analysis.regions
        }
        for region in (each for each in analysis.regions if not self._simulated[each.name]):
            raise region.fault("", f"no simulated sample is in {region.name}")
        self._size = 0, 0
        for region in analysis.regions:
            present = {each.name for each in self._simulated[region.name]}
            self._count(len(present), region.binning)
            for each in (each for each in analysis.systematics if region.name in each.regions):
                self._count(
                    len(present.intersection(each.samples)) * (len(each.members) or 2), region.binning
                )
        # The first histogram of each region, whose bins all others must have.
        self._bins: dict[str, Histogram] = {}
        self.parameters = self._parameters()

    def predictions(self) -> list[Workspace]:
        """The models without their data, which are not read."""
        analysis, config = self._analysis, self._config()
        plans = {
            (region.name, sample.name): self._at_points(sample_requests(analysis, region, sample))
            for region in analysis.regions
            for sample in self._simulated[region.name]
        }
        if len(self._texts) > 1 and all(len(own) == 1 for own in plans.values()):
            key = next(iter(self._texts[0]))
            raise analysis.fault("Points", "all are the same", f"write {{{key}}} in a path or an expression")
        self._histograms.load(each for own in plans.values() for plan in own for each in plan)
        by_region = []
        for region in analysis.regions:
            samples = self._simulated[region.name]
            built = [[self._sample(region, s, plan) for plan in plans[region.name, s.name]] for s in samples]
            sums = self._merged(region, samples, built)
            first = self._bins[region.name]
            by_region.append(
                [
                    Channel(
                        str(region.name), [own[n % len(own)] for own in sums], first.edges, first.bin_labels()
                    )
                    for n in range(len(self._texts))
                ]
            )
        measurements = [Measurement(str(analysis.general.measurement or "measurement"), config)]
        return [Workspace(list(channels), [], measurements) for channels in zip(*by_region, strict=True)]

    def observations(self, hidden: Mapping[str, Collection[int]]) -> list[list[Observation]]:
        """Each model's data, with 0 in the `hidden` bins. A region that is all hidden is not read."""
        if (data := self._data) is None:
            return [[] for _ in self._texts]
        wanted: dict[str, list[Request]] = {}
        for region in self._analysis.regions:
            own = tuple(sorted(hidden.get(region.name, ())))
            if len(own) == len(self._bins[region.name].values):
                continue
            if region.name not in data.regions:
                raise data.fault(
                    "Regions", f"there are no data in {region.name}", "give that region Blind: true"
                )
            whole = request(self._analysis.general, region, data)
            whole = replace(whole, filling=replace(whole.filling, hidden=own, squares=False))
            wanted[region.name] = [whole.at_point(each) for each in self._texts]
        self._histograms.load((each for own in wanted.values() for each in own), of_data=True)

        def counts(name: str, number: int) -> list[float]:
            if name not in wanted:
                return [0.0] * len(self._bins[name].values)
            return self._histogram(name, wanted[name][number]).values

        names = [str(region.name) for region in self._analysis.regions]
        return [[Observation(name, counts(name, n)) for name in names] for n in range(len(self._texts))]

    def _at_points(self, plan: SampleRequests) -> list[SampleRequests]:
        """The requests at each point, or only once if no point changes them."""
        if not self._texts[0] or plan.at_point(self._texts[0]) == plan:
            return [plan]
        self._count(sum(1 for _ in plan) * (len(self._texts) - 1), plan.nominal.filling.edges)
        return [plan.at_point(each) for each in self._texts]

    def _count(self, histograms: int, edges: Sequence[float]) -> None:
        """Refuse an analysis past the limits, before its histograms are listed."""
        self._size = self._size[0] + histograms, self._size[1] + histograms * len(edges)
        if self._size[0] > MAX_HISTOGRAMS or self._size[1] > MAX_BINS:
            cause = f"it needs more than the limit of {MAX_HISTOGRAMS} histograms or {MAX_BINS} bins"
            raise self._analysis.fault("Samples", cause)

    def _histogram(self, region: str, wanted: Request) -> Histogram:
        found = self._histograms[wanted]
        first = self._bins.setdefault(region, found)
        if found.axes != first.axes or found.labels != first.labels:
            with located(wanted.paths[0].place):
                in_order_of_bins(found, first)
        return found

    def _sample(self, region: keys.RegionEntry, sample: keys.SampleEntry, plan: SampleRequests) -> Sample:
        nominal, modifiers = self._histogram(region.name, plan.nominal), list[Modifier]()
        if not sample.disable_staterror:
            modifiers.append(StatError(f"staterror_{region.name.replace(' ', '-')}", errors_of(nominal)))
        for factor in self._analysis.norm_factors:
            if region.name in factor.regions and sample.name in factor.samples:
                modifiers.append(NormFactor(str(factor.name)))
        yields, owners = np.array(nominal.values), dict[str, keys.SystematicEntry]()
        for each in self._analysis.systematics:
            if region.name in each.regions and sample.name in each.samples:
                varied = [
                    np.array(self._histogram(region.name, r).values) for r in plan.varied.get(each.name, ())
                ]
                for modifier in modifiers_of(each, region.name, sample.name, yields, varied):
                    if (other := owners.setdefault(modifier.name, each)) is not each:
                        cause = f"{other.name} also acts on {region.name}/{sample.name} as {modifier.name!r}"
                        raise each.fault("ModifierName", cause, "give them different Samples or Regions")
                    modifiers.append(modifier)
        return Sample(str(sample.name), nominal.values, modifiers)

    def _merged(
        self, region: keys.RegionEntry, samples: list[keys.SampleEntry], built: list[list[Sample]]
    ) -> list[list[Sample]]:
        """The samples of a region after `MergeInto`: each at every point, or once for all of them."""
        groups: dict[str, list[int]] = {}
        for number, sample in enumerate(samples):
            groups.setdefault(_final_name(sample), []).append(number)
        found = []
        for name, numbers in groups.items():
            parts = [built[number] for number in numbers]
            if len(parts) == 1:
                found.append([replace(each, name=name) for each in parts[0]])
                continue
            with located(next(into.place for n in numbers if (into := samples[n].merge_into))):
                at_points = ([own[n % len(own)] for own in parts] for n in range(max(map(len, parts))))
                found.append([merged(name, each, region.name) for each in at_points])
        return found

    def _parameters(self) -> dict[str, list[str]]:
        """For each systematic, the names of its parameters."""
        found = {}
        for each in self._analysis.systematics:
            places = [(r, s.name) for r in each.regions for s in self._simulated[r] if s.name in each.samples]
            names = (
                name
                for place in places[: None if each.decorrelate else 1]
                for name in parameter_names(each, *place)
            )
            found[str(each.name)] = list(dict.fromkeys(names))
        return found

    def _config(self) -> Config:
        analysis, settings, groups = self._analysis, list[Settings](), dict[str, list[str]]()
        # What each word in `POI` or `Fixed` stands for.
        meanings = {str(each.name): [str(each.name)] for each in analysis.norm_factors}
        meanings |= self.parameters | {name: [name] for own in self.parameters.values() for name in own}
        for factor in analysis.norm_factors:
            low, high = (end if math.isfinite(end) else None for end in factor.bounds or [math.inf] * 2)
            inits = None if factor.nominal is None else [factor.nominal]
            settings.append(Settings(str(factor.name), inits, [(low, high)] if factor.bounds else None))
        for each in analysis.systematics:
            own = self.parameters[each.name]
            if group := each.group or (each.parameter if len(own) > 1 else None):
                groups[str(group)] = list(dict.fromkeys([*groups.get(group, ()), *own]))
        pois, fixed = [each for each in analysis.general.pois if each], analysis.general.fixed
        for name in (name for name in (*pois, *(each.name for each in fixed)) if name not in meanings):
            raise name.fault(f"there is no NormFactor or systematic {name[:80]!r}", nearest(name, meanings))
        config = Config("", settings, groups={name: own for name, own in groups.items() if own} or None)
        for held in fixed:
            if (start := config.settings(held.name).inits) and start != [held.value]:
                cause = f"{held.name} has the Nominal {start[0]:g}, at which cabinetry would fix it instead"
                raise held.fault("Value", cause, "make the two agree, or leave out Nominal")
            config = config.updated(
                *(Settings(name, [held.value], fixed=True) for name in meanings[held.name])
            )
        config = config.with_pois(list(dict.fromkeys(name for each in pois for name in meanings[each])))
        return config.presented(self._presentation())

    def _presentation(self) -> Presentation:
        analysis = self._analysis
        # A merged sample looks like the first of its parts that says how.
        samples = [each for each in reversed(analysis.samples) if not each.data]
        labels = {str(each.name): str(each.label) for each in analysis.norm_factors if each.label}
        for each in analysis.systematics:
            for name in self.parameters[each.name] if each.label else ():
                labels[name] = f"{each.label}{name.removeprefix(each.parameter).replace('_', ' ')}"
        return Presentation(
            samples={_final_name(each): str(each.label) for each in samples if each.label},
            channels={str(each.name): str(each.label) for each in analysis.regions if each.label},
            parameters=labels,
            axes={str(r.name): str(title) for r in analysis.regions if (title := r.axis_title or r.variable)},
            colours={_final_name(each): str(each.color) for each in samples if each.color},
        )


def _final_name(sample: keys.SampleEntry) -> str:
    return str(sample.merge_into or sample.name)
