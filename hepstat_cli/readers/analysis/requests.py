"""Where each histogram of an analysis comes from, once every override and placeholder is applied."""

from collections.abc import Iterator, Mapping

from msgspec import Struct
from msgspec.structs import replace

from hepstat_cli import journal
from hepstat_cli.readers.analysis.entries import PlacedText
from hepstat_cli.readers.analysis.keys import Analysis, GeneralEntry, RegionEntry, SampleEntry, TemplateEntry


class Filling(Struct, frozen=True, cache_hash=True):
    """What to make of the events of a file."""

    variable: PlacedText | None = None
    edges: tuple[float, ...] = ()
    filter: PlacedText | None = None
    weight: PlacedText | None = None
    overflow: bool = False
    # Variations need no Σw².
    squares: bool = True
    # Blinded bins, which are left empty.
    hidden: tuple[int, ...] = ()

    @property
    def expressions(self) -> dict[str, PlacedText]:
        """The expressions that it has, by field."""
        every = {"variable": self.variable, "filter": self.filter, "weight": self.weight}
        return {name: text for name, text in every.items() if text is not None}


class Request(Struct, frozen=True, cache_hash=True):
    """The sum over some files. A path of the form FILE:OBJECT names a stored histogram, and needs no more."""

    paths: tuple[PlacedText, ...]
    tree: PlacedText | None
    filling: Filling

    def at_point(self, values: Mapping[str, str]) -> "Request":
        """With a signal point's values in place of their placeholders."""
        texts = {name: text.filled(values) for name, text in self.filling.expressions.items()}
        paths = tuple(each.filled(values) for each in self.paths)
        return Request(paths, self.tree and self.tree.filled(values), replace(self.filling, **texts))


class SampleRequests(Struct, frozen=True):
    """One sample in one region: its nominal histogram, and those of each systematic that needs any."""

    nominal: Request
    varied: Mapping[str, list[Request]]

    def __iter__(self) -> Iterator[Request]:
        yield self.nominal
        for each in self.varied.values():
            yield from each

    def at_point(self, values: Mapping[str, str]) -> "SampleRequests":
        """With a signal point's values in place of their placeholders."""
        varied = {name: [each.at_point(values) for each in own] for name, own in self.varied.items()}
        return SampleRequests(self.nominal.at_point(values), varied)


def sample_requests(analysis: Analysis, region: RegionEntry, sample: SampleEntry) -> SampleRequests:
    """All the histograms of a simulated sample. A side that mirrors the other has none."""
    varied = {}
    for each in analysis.systematics:
        if each.type != "Normalization" and region.name in each.regions and sample.name in each.samples:
            templates = each.members or [
                side for side in (each.up, each.down) if side and not side.symmetrize
            ]
            varied[str(each.name)] = [request(analysis.general, region, sample, own) for own in templates]
    return SampleRequests(request(analysis.general, region, sample), varied)


def request(
    general: GeneralEntry, region: RegionEntry, sample: SampleEntry, template: TemplateEntry | None = None
) -> Request:
    """One histogram. A key of the template replaces the sample's, and that replaces the region's."""
    own = template or TemplateEntry()
    chosen = _expression("Filter", own.filter, sample.filter, region.filter)
    filling = Filling(
        _expression("Variable", own.variable, region.variable),
        tuple(region.binning),
        chosen if chosen and chosen.strip() else None,
        _expression("Weight", own.weight, sample.weight),
        region.overflow,
        squares=template is None,
    )
    return Request(_paths(general, region, sample, own), _first(own.tree, sample.tree), filling)


def _first(*texts: PlacedText | None) -> PlacedText | None:
    return next((each for each in texts if each is not None), None)


def _expression(key: str, *texts: PlacedText | None) -> PlacedText | None:
    """The first that is given. In it, `{key}` stands for the one that it replaces."""
    for number, text in enumerate(texts):
        if text is not None:
            if f"{{{key}}}" not in text:
                return text
            replaced = _expression(key, *texts[number + 1 :]) or ""
            return text.filled({key: f"({replaced.strip() or 1})"})
    return None


def _paths(
    general: GeneralEntry, region: RegionEntry, sample: SampleEntry, own: TemplateEntry
) -> tuple[PlacedText, ...]:
    path = general.input_path
    region_path = _first(own.region_path, region.region_path)
    variation_path = _first(own.variation_path, general.variation_path)
    parts: list[tuple[str, list[PlacedText], RegionEntry | SampleEntry | None]] = [
        ("RegionPath", [] if region_path is None else [region_path], region),
        ("SamplePath", own.sample_path or sample.sample_path, sample),
        ("VariationPath", [] if variation_path is None else [variation_path], None),
    ]
    paths = [path]
    for key, texts, owner in parts:
        if f"{{{key}}}" not in paths[0]:
            if any(texts):
                journal.warn("idle-key", f"a key has no effect, as InputPath lacks {{{key}}}", texts[0].place)
        elif owner and not texts:
            raise owner.fault("", f"{owner.name} has no {key}, which InputPath needs")
        else:
            # A fault is most likely in the last piece that was put in.
            paths = [
                PlacedText.at(each.filled({key: text}), text.place if text else each.place)
                for each in paths
                for text in texts or [PlacedText()]
            ]
    return tuple(paths)
