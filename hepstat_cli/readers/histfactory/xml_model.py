"""From a <Combination> and its <Channel> files to a workspace."""

from collections import Counter
from pathlib import Path

import numpy as np

from hepstat_cli import journal
from hepstat_cli.errors import located, option
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.readers.files import InputFile
from hepstat_cli.readers.histfactory.workspace import measurement_number
from hepstat_cli.readers.histfactory.xml_measurement import XmlParameters
from hepstat_cli.readers.histfactory.xml_nodes import Node, parse_xml
from hepstat_cli.readers.histogram import Histogram, axis_titles, warn_of_flow
from hepstat_cli.readers.linked import LinkedFiles, errors_of, folder_of, in_order_of_bins
from hepstat_cli.spec import workspace as spec
from hepstat_cli.spec.config import ConstraintKind, Settings

# ROOT's defaults: a staterror below this relative size is fixed, and a nuisance reaches ±5.
DEFAULT_THRESHOLD = 0.05
_ALPHA_REACH = 5
# In place of a factor of 0, which has no logarithm. The interpolation is then ROOT's to within 1e-7.
_NEARLY_ZERO = 1e-9
_CONSTRAINTS = ("Gaussian", "Gauss", "Poisson", "Pois")


def read_xml(file: InputFile, measurement: str | None = None) -> spec.Workspace:
    """The model of a top-level XML file, with one measurement: by default the first."""
    top = parse_xml(file, "Combination")
    # The usual layout has the XML in config/, with paths that start one folder above it.
    files = LinkedFiles(file, [folder_of(file) / "..", Path()])
    nodes = []
    for node in top.all("Input"):
        name = node.content()
        with located(node.place):
            channel_file = files.open(name)
        nodes.append(parse_xml(channel_file, "Channel"))
    measurements = top.all("Measurement")
    if not nodes or not measurements:
        raise top.fault("a <Combination> needs an <Input> and a <Measurement>")
    chosen = measurements[measurement_number([m.text("Name") for m in measurements], measurement, file.name)]
    reader = _Reader(files, XmlParameters(chosen, top.all("Function"), nodes), nodes)
    with np.errstate(all="ignore"):
        channels = [reader.channel(node) for node in nodes]
    warn_of_flow(reader.nominals, reader.data)
    measured = spec.Measurement(
        chosen.text("Name"), reader.parameters.config().presented(axis_titles(reader.titled))
    )
    return spec.Workspace(channels, reader.observations, [measured])


class _Reader:
    def __init__(self, files: LinkedFiles, parameters: XmlParameters, channels: list[Node]) -> None:
        self.files, self.parameters = files, parameters
        self.observations: list[spec.Observation] = []
        self.nominals: list[Histogram] = []
        self.data: list[Histogram] = []
        self.titled: dict[str, list[Histogram]] = {}
        self._first: Histogram | None = None
        samples = [sample for channel in channels for sample in channel.all("Sample")]
        self._shapesys = Counter(node.text("Name") for sample in samples for node in sample.all("ShapeSys"))
        self._shared: dict[str, Settings] = {}

    def channel(self, node: Node) -> spec.Channel:
        name, self._first = node.text("Name"), None
        # Further <Data> elements are extra data sets, which ROOT stores and does not fit.
        # One that names no histogram is how ROOT writes a channel without data.
        for data in (each for each in node.all("Data")[:1] if each.attributes.get("HistoName") != ""):
            self.data.append(self._histogram(data))
            self.observations.append(spec.Observation(name, self.data[-1].values))
        samples = [self._sample(each, name) for each in node.all("Sample")]
        if not samples or self._first is None:
            raise node.fault("a <Channel> needs a <Sample>")
        self._configure_staterror(node, samples)
        self.titled[name] = [self._first]
        return spec.Channel(name, samples, self._first.edges, self._first.bin_labels())

    def _histogram(self, node: Node, side: str = "") -> Histogram:
        file = node.text(f"HistoFile{side}", "") or node.attributes["InputFile"]
        path = node.text(f"HistoPath{side}", node.attributes["HistoPath"])
        name = node.text(f"HistoName{side}")
        if not file:
            raise node.fault(f"neither <{node.tag}> nor an element round it has an InputFile")
        with located(node.place):
            found = self.files.root(file).histogram(f"{path}/{name}".lstrip("/"))
            self._first = self._first or found
            return in_order_of_bins(found, self._first)

    def _sample(self, node: Node, channel: str) -> spec.Sample:
        histogram, lumi = self._histogram(node), self.parameters.lumi
        self.nominals.append(histogram)
        nominal = lumi * np.array(histogram.values)
        modifiers: list[spec.Modifier] = []
        if node.flag("NormalizeByTheory", True):
            modifiers.append(spec.Lumi(self.parameters.luminosity()))
        for child in node.children:
            if child.tag != "StatError":
                modifiers += self._modifiers(child, nominal)
            elif child.flag("Activate", False):
                if child.text("HistoName", ""):
                    errors = nominal * self._histogram(child).values
                else:
                    errors = lumi * np.array(errors_of(histogram))
                modifiers.append(spec.StatError(self.parameters.staterror(channel), np.abs(errors).tolist()))
        # ROOT stops a morphed bin at zero, which matters only if the variations can take it there.
        falls = [np.min(m.templates, axis=0) - nominal for m in modifiers if isinstance(m, spec.HistoSys)]
        can_vanish = bool(falls) and (nominal + _ALPHA_REACH * np.minimum(falls, 0).sum(axis=0)).min() < 0
        morph: spec.MorphKind = "floored" if can_vanish else "linear"
        return spec.Sample(node.text("Name"), nominal.tolist(), modifiers, morph)

    def _modifiers(self, node: Node, nominal: Array) -> list[spec.Modifier]:
        name, parameters = node.text("Name"), self.parameters
        if node.tag == "NormFactor":
            parameters.define(_factor_settings(node))
            return [spec.NormFactor(name)]
        if node.tag == "OverallSys":
            factors = spec.NormSysData(
                node.number("High") or _NEARLY_ZERO, node.number("Low") or _NEARLY_ZERO
            )
            alpha = parameters.rate_nuisance(name)
            return [spec.NormSys(alpha, factors)] if alpha else []
        if node.tag == "HistoSys":
            high, low = (np.array(self._histogram(node, side).values) for side in ("High", "Low"))
            templates = spec.HistoSysData((parameters.lumi * high).tolist(), (parameters.lumi * low).tolist())
            return [spec.HistoSys(parameters.shape_nuisance(name), templates)]
        own = parameters.named("gamma_", name)
        if node.tag == "ShapeSys":
            return [self._shape_error(node, own, np.abs(self._histogram(node).values), nominal)]
        inits = self._histogram(node).values if node.text("HistoName", "") else None
        if inits or node.flag("Const", False):
            parameters.define(Settings(own, inits, fixed=node.flag("Const", False) or None))
        return [spec.ShapeFactor(own)]

    def _shape_error(self, node: Node, name: str, relative: Array, nominal: Array) -> spec.Modifier:
        constraint = _constraint(node, "Gaussian")
        if self._shapesys[node.text("Name")] == 1:
            kind = spec.ShapeSys if constraint == "poisson" else spec.StatError
            return kind(name, np.abs(relative * nominal).tolist())
        # ROOT shares the factors of one name bin by bin, as only a shapefactor is shared here.
        settings = Settings(name, sigmas=np.where(relative > 0, relative, 1).tolist(), constraint=constraint)
        if self._shared.setdefault(name, settings) != settings:
            raise node.fault(f"the ShapeSys {node.text('Name')!r} has other errors elsewhere", "rename one")
        self.parameters.define(settings)
        for number in np.flatnonzero(relative == 0):
            self.parameters.define(Settings(f"{name}[{number}]", fixed=True))
        return spec.ShapeFactor(name)

    def _configure_staterror(self, node: Node, samples: list[spec.Sample]) -> None:
        carriers = [
            (sample.data, modifier.data)
            for sample in samples
            for modifier in sample.modifiers
            if isinstance(modifier, spec.StatError) and modifier.name == f"staterror_{node.text('Name')}"
        ]
        if not carriers:
            return
        config = (node.all("StatErrorConfig") or [Node("StatErrorConfig", node.place, {}, [], [])])[-1]
        name = self.parameters.staterror(node.text("Name"))
        if _constraint(config, "Poisson") == "poisson":
            self.parameters.define(Settings(name, constraint="poisson"))
        yields, errors = np.array(carriers).transpose(1, 0, 2)
        threshold = config.number("RelErrorThreshold", DEFAULT_THRESHOLD)
        for number in np.flatnonzero(np.sqrt(np.square(errors).sum(axis=0)) < threshold * yields.sum(axis=0)):
            self.parameters.define(Settings(f"{name}[{number}]", fixed=True))


def _constraint(node: Node, default: str) -> ConstraintKind:
    return "gaussian" if node.choice("ConstraintType", _CONSTRAINTS, default).startswith("G") else "poisson"


def _factor_settings(node: Node) -> Settings:
    name, start, lower, upper = node.text("Name"), node.number("Val"), node.number("Low"), node.number("High")
    if not lower <= start <= upper:
        raise node.fault(f"NormFactor {name!r} needs a Val from Low to High")
    if lower == upper:
        return Settings(name, [start], fixed=True)
    if node.flag("Const", False):
        journal.warn(
            "const-ignored",
            f'Const="True" on NormFactor {name!r} has no effect, as in ROOT; use a ParamSetting, or '
            f"{option('fix')}",
        )
    return Settings(name, [start], [(lower, upper)])
