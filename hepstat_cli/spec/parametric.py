"""Parametric models: each channel is a sum of shapes, fitted to counts, events or points with errors.

Yields and shape arguments are formulas. A name in them is a parameter, or a quantity that `Config.derived`
defines, and means the same in every channel. A parameter without `inits` starts from the data.
"""

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from hepstat_cli.spec.config import Config, Settings, Spec

SIGNAL_YIELD = "signal_yield"
# The name of a lone observable.
OBSERVABLE = "x"
MOST_OBSERVABLES = 3
# In the window of one observable.
MOST_GAPS = 100


class ShapeTemplate(Spec, frozen=True):
    """A histogram that serves as a shape. In a "spline", `contents` has the coefficients of each piece."""

    edges: list[float]
    contents: list[float]
    # Of a spline that is a table of shapes: the edges along each argument that chooses a row.
    rows: list[list[float]] = []  # noqa: RUF012


class Shape(Spec, frozen=True):
    """A function of observables: a leaf such as "gauss", or a "sum", "product" or "convolution" of parts."""

    kind: str
    arguments: dict[str, str] = {}  # noqa: RUF012  (msgspec copies it)
    # The degree of a polynomial, or the number of parameters of a dijet function.
    order: int | None = None
    # Written in the names of observables and of arguments.
    formula: str | None = None
    template: ShapeTemplate | None = None
    # The observable, where there are several. It holds for the parts too.
    of: str | None = None
    parts: "list[Shape]" = []  # noqa: RUF012
    # Of a sum: a formula for each part, or else the fractions of all parts but the last. Of an
    # "envelope": the parameter that holds the number of the chosen part.
    weights: list[str] = []  # noqa: RUF012
    # Of an envelope: what each part adds to −ln L, in place of ½ for each of its free parameters.
    penalties: list[float] = []  # noqa: RUF012

    def walk(self) -> Iterator["Shape"]:
        """This shape and all below it."""
        yield self
        for part in self.parts:
            yield from part.walk()

    def formulas(self) -> list[str]:
        """The formula of every argument and weight in the tree."""
        return [text for each in self.walk() for text in (*each.arguments.values(), *each.weights)]

    def with_formulas(self, change: Callable[[str], str]) -> "Shape":
        """With each of `formulas` replaced."""
        arguments = {role: change(text) for role, text in self.arguments.items()}
        parts = [part.with_formulas(change) for part in self.parts]
        return replace(self, arguments=arguments, parts=parts, weights=list(map(change, self.weights)))


class Component(Spec, frozen=True):
    """One process in one channel. `events` is its yield outside any gaps; without, it is not scaled."""

    name: str
    shape: Shape
    events: str | None = None
    signal: bool = False
    # By observable: the stretches that `events` counts, where those are not the whole window.
    within: dict[str, list[tuple[float, float]]] = {}  # noqa: RUF012
    # Whether `events` multiplies the shape as it is written. The yield then follows from its integral.
    is_density: bool = False


class WeightError(Spec, frozen=True):
    """One source of error in weights that were themselves fitted, with doubles for each event or bin."""

    # The change of the weights for one standard deviation of the source.
    shifts: bytes
    # The covariance of the weights with the source.
    covariances: bytes


class BinnedObservable(Spec, frozen=True):
    """One axis of a histogram. No shape counts in its `gaps`, and bins within them hold 0."""

    name: str
    edges: list[float]
    gaps: list[tuple[float, float]] = []  # noqa: RUF012


class CountData(Spec, frozen=True, tag_field="type", tag="counts"):
    """A histogram, with the last observable running fastest. `variances` is Σw² for weighted events."""

    observables: list[BinnedObservable]
    counts: list[float]
    variances: list[float] | None = None
    # By source, which channels can share.
    weight_errors: dict[str, WeightError] | None = None
    # RooFit's convention: a shape is taken at each bin's centre, and is still normalised by its integral.
    at_centres: bool = False


class EventObservable(Spec, frozen=True):
    """One value for each event, as little-endian doubles (base64 in JSON)."""

    name: str
    window: tuple[float, float]
    values: bytes
    # Only in Asimov data, whose events are the nodes and weights of a quadrature between these edges.
    panels: list[float] | None = None
    # Stretches of the window that hold no events, and in which no shape counts.
    gaps: list[tuple[float, float]] = []  # noqa: RUF012


class EventData(Spec, frozen=True, tag_field="type", tag="events"):
    """Unbinned events. `weights` are stored as their values are."""

    observables: list[EventObservable]
    weights: bytes | None = None
    # By source, which channels can share.
    weight_errors: dict[str, WeightError] | None = None
    # Columns that shapes may use, and that are not themselves fitted. They too are stored as the values are.
    conditions: dict[str, bytes] = {}  # noqa: RUF012


class PointData(Spec, frozen=True, tag_field="type", tag="points"):
    """Measurements at `positions` or in bins between `edges`, with `errors` or a `covariance`.

    Errors are those upwards where there are others for below.
    """

    values: list[float]
    positions: list[float] | None = None
    edges: list[float] | None = None
    errors: list[float] | None = None
    covariance: list[list[float]] | None = None
    observable: str = OBSERVABLE
    errors_below: list[float] | None = None
    position_errors: list[float] | None = None
    position_errors_below: list[float] | None = None
    # A bin within one of these has the value 0 and no error.
    gaps: list[tuple[float, float]] = []  # noqa: RUF012

    def shift_family(self, channel: str) -> str:
        """The name of the parameters that move the points within their errors in x."""
        return f"{self.observable}_shift_{channel}"


ChannelData = CountData | EventData | PointData


def conditions_of(data: ChannelData) -> list[str]:
    """The names of the conditional columns."""
    return list(data.conditions) if isinstance(data, EventData) else []


def gaps_of(data: ChannelData) -> dict[str, list[tuple[float, float]]]:
    """The gaps of those observables that have any."""
    if isinstance(data, PointData):
        return {data.observable: data.gaps} if data.gaps else {}
    return {each.name: each.gaps for each in data.observables if each.gaps}


class ParametricChannel(Spec, frozen=True):
    """A region, and its data."""

    name: str
    components: list[Component]
    data: ChannelData
    # By observable, the stretches that are predicted but not fitted. Unlike gaps, they count in yields.
    masked: dict[str, list[tuple[float, float]]] = {}  # noqa: RUF012
    # Those whose data have been taken out.
    blinded: dict[str, list[tuple[float, float]]] = {}  # noqa: RUF012
    # If not, the yields add up to the observed number of events, which toys of events then have too.
    is_extended: bool = True


class ParametricModel(Spec, frozen=True):
    """Channels that are fitted together."""

    config: Config
    channels: list[ParametricChannel]

    def with_config(self, config: Config) -> "ParametricModel":
        """With another configuration."""
        return replace(self, config=config)

    def with_integrated_bins(self) -> "ParametricModel":
        """With no shape taken at the centres of bins."""
        channels = [
            replace(each, data=replace(each.data, at_centres=False))
            if isinstance(each.data, CountData)
            else each
            for each in self.channels
        ]
        return replace(self, channels=channels)

    def with_spurious_signal(self, channel: str, size: float, name: str) -> "ParametricModel":
        """With `size` times a new unit Gaussian parameter, `name`, added to a channel's signal yield."""
        channels = list(self.channels)
        place = [each.name for each in channels].index(channel)
        components = list(channels[place].components)
        number, signal = next((n, each) for n, each in enumerate(components) if each.signal)
        components[number] = replace(signal, events=f"({signal.events}) + {float(size)!r} * `{name}`")
        channels[place] = replace(channels[place], components=components)
        nuisance = Settings(name, [0.0], [(-5.0, 5.0)], auxdata=[0.0], sigmas=[1.0], constraint="gaussian")
        return ParametricModel(self.config.updated(nuisance), channels)
