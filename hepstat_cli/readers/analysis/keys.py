"""The keys of an analysis. In each entry, those of cabinetry 0.6 come first, and then hepstat's own."""

from typing import Literal

from msgspec import field

from hepstat_cli.readers.analysis.entries import Entry, Text


class Fixed(Entry, frozen=True):
    name: Text
    value: float


class General(Entry, frozen=True):
    input_path: Text
    measurement: Text | None = None
    pois: list[Text] = field(default=[], name="POI")
    # Where cabinetry keeps its histograms. hepstat has a cache of its own.
    histogram_folder: Text | None = None
    variation_path: Text | None = None
    fixed: list[Fixed] = []

    blind_above: Text | None = None
    prune: Text | None = None
    axes: list[Text] = []


class Region(Entry, frozen=True):
    name: Text
    variable: Text | None = None
    binning: list[float] = []
    filter: Text | None = None
    region_path: Text | None = None

    # True or false, or some bins, or a window.
    mask: Text | None = None
    blind: Text | None = None
    overflow: bool = False
    label: Text | None = None
    axis_title: Text | None = None


class Sample(Entry, frozen=True):
    name: Text
    tree: Text | None = None
    filter: Text | None = None
    weight: Text | None = None
    sample_path: list[Text] = []
    data: bool = False
    disable_staterror: bool = False
    regions: list[Text] = []

    merge_into: Text | None = None
    label: Text | None = None
    color: Text | None = None


class NormFactor(Entry, frozen=True):
    name: Text
    regions: list[Text] = []
    samples: list[Text] = []
    nominal: float | None = None
    bounds: list[float] = []

    label: Text | None = None


class Template(Entry, frozen=True):
    """How a variation differs from the nominal."""

    tree: Text | None = None
    weight: Text | None = None
    variable: Text | None = None
    filter: Text | None = None
    region_path: Text | None = None
    sample_path: list[Text] = []
    variation_path: Text | None = None
    normalization: float | None = None
    symmetrize: bool = False

    # Among `Members`, one for each `{i}` between these two.
    first: int | None = field(default=None, name="From")
    last: int | None = field(default=None, name="To")


class Smoothing(Entry, frozen=True):
    algorithm: Literal["353QH, twice"]
    regions: list[Text] = []
    samples: list[Text] = []


class Systematic(Entry, frozen=True):
    name: Text
    type: Literal["Normalization", "NormPlusShape", "Envelope", "Hessian", "HessianPairs", "Replicas"]
    up: Template | None = None
    down: Template | None = None
    regions: list[Text] = []
    samples: list[Text] = []
    smoothing: Smoothing | None = None
    modifier_name: Text | None = None

    members: list[Template] = []
    scale: float = 1.0
    only: Literal["Normalization", "Shape"] | None = None
    symmetrize: bool = False
    decorrelate: list[Literal["Regions", "Samples"]] = []
    group: Text | None = None
    label: Text | None = None

    @property
    def parameter(self) -> str:
        """The name of its parameter, or the stem of their names."""
        return str(self.modifier_name or self.name)

    @property
    def is_set(self) -> bool:
        """Whether it has members in place of two sides."""
        return self.type not in ("Normalization", "NormPlusShape")


class Analysis(Entry, frozen=True):
    general: General
    regions: list[Region]
    samples: list[Sample]
    norm_factors: list[NormFactor] = []
    systematics: list[Systematic] = []

    # An entry with lists stands for every combination of their values.
    points: list[dict[str, list[Text]]] = []
