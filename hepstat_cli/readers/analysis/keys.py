"""The keys of an analysis. In each entry, those of cabinetry 0.6 come first, and then hepstat's own."""

from typing import Literal

from msgspec import field

from hepstat_cli.readers.analysis.entries import PlacedText, YamlEntry


class FixedEntry(YamlEntry, frozen=True):
    name: PlacedText
    value: float


class GeneralEntry(YamlEntry, frozen=True):
    input_path: PlacedText
    measurement: PlacedText | None = None
    pois: list[PlacedText] = field(default=[], name="POI")
    # Where cabinetry keeps its histograms. hepstat has a cache of its own.
    histogram_folder: PlacedText | None = None
    variation_path: PlacedText | None = None
    fixed: list[FixedEntry] = []

    blind_above: PlacedText | None = None
    prune: PlacedText | None = None
    axes: list[PlacedText] = []


class RegionEntry(YamlEntry, frozen=True):
    name: PlacedText
    variable: PlacedText | None = None
    binning: list[float] = []
    filter: PlacedText | None = None
    region_path: PlacedText | None = None

    # True or false, or some bins, or a window.
    mask: PlacedText | None = None
    blind: PlacedText | None = None
    overflow: bool = False
    label: PlacedText | None = None
    axis_title: PlacedText | None = None


class SampleEntry(YamlEntry, frozen=True):
    name: PlacedText
    tree: PlacedText | None = None
    filter: PlacedText | None = None
    weight: PlacedText | None = None
    sample_path: list[PlacedText] = []
    data: bool = False
    disable_staterror: bool = False
    regions: list[PlacedText] = []

    merge_into: PlacedText | None = None
    label: PlacedText | None = None
    color: PlacedText | None = None


class FactorEntry(YamlEntry, frozen=True):
    name: PlacedText
    regions: list[PlacedText] = []
    samples: list[PlacedText] = []
    nominal: float | None = None
    bounds: list[float] = []

    label: PlacedText | None = None


class TemplateEntry(YamlEntry, frozen=True):
    """How a variation differs from the nominal."""

    tree: PlacedText | None = None
    weight: PlacedText | None = None
    variable: PlacedText | None = None
    filter: PlacedText | None = None
    region_path: PlacedText | None = None
    sample_path: list[PlacedText] = []
    variation_path: PlacedText | None = None
    normalization: float | None = None
    symmetrize: bool = False

    # Among `Members`, one for each `{i}` between these two.
    first: int | None = field(default=None, name="From")
    last: int | None = field(default=None, name="To")


class SmoothingEntry(YamlEntry, frozen=True):
    algorithm: Literal["353QH, twice"]
    regions: list[PlacedText] = []
    samples: list[PlacedText] = []


class SystematicEntry(YamlEntry, frozen=True):
    name: PlacedText
    type: Literal["Normalization", "NormPlusShape", "Envelope", "Hessian", "HessianPairs", "Replicas"]
    up: TemplateEntry | None = None
    down: TemplateEntry | None = None
    regions: list[PlacedText] = []
    samples: list[PlacedText] = []
    smoothing: SmoothingEntry | None = None
    modifier_name: PlacedText | None = None

    members: list[TemplateEntry] = []
    scale: float = 1.0
    only: Literal["Normalization", "Shape"] | None = None
    symmetrize: bool = False
    decorrelate: list[Literal["Regions", "Samples"]] = []
    group: PlacedText | None = None
    label: PlacedText | None = None

    @property
    def parameter(self) -> str:
        """The name of its parameter, or the stem of their names."""
        return str(self.modifier_name or self.name)

    @property
    def is_set(self) -> bool:
        """Whether it has members in place of two sides."""
        return self.type not in ("Normalization", "NormPlusShape")


class Analysis(YamlEntry, frozen=True):
    general: GeneralEntry
    regions: list[RegionEntry]
    samples: list[SampleEntry]
    norm_factors: list[FactorEntry] = []
    systematics: list[SystematicEntry] = []

    # An entry with lists stands for every combination of their values.
    points: list[dict[str, list[PlacedText]]] = []
