"""A <Measurement>: the parameters of an XML model, whose names in ROOT begin alpha_ or gamma_."""

import re

from msgspec.structs import replace

from hepstat_cli import journal
from hepstat_cli.errors import listed, located, option
from hepstat_cli.readers.histfactory.xml_nodes import Node
from hepstat_cli.readers.linked import root_formula
from hepstat_cli.spec.config import Config, Settings
from hepstat_cli.syntax.quantities import to_number

LUMI = "lumi"
# ROOT's "Uniform" constraint is a Gaussian this wide.
UNIFORM_WIDTH = 100.0
# ROOT reads the first spelling, and writes the second.
_REMOVING = ("NoConstraint", "NoSyst")
_DEPENDENT = re.compile(r"\s*([^\s,\[\]`]+)\s*(?:\[([^\]]*)\])?\s*(?:,|$)")
_ONE_BIN = re.compile(r"(.+)_bin_([0-9]{1,9})")


class XmlParameters:
    """Gathers settings as the channels are read. A name loses ROOT's prefix unless another has it."""

    def __init__(self, measurement: Node, functions: list[Node], channels: list[Node]) -> None:
        self._measurement = measurement
        self.lumi, self.lumi_error = measurement.number("Lumi", 1.0), measurement.number("LumiRelErr", 0.1)
        if self.lumi <= 0 or self.lumi_error < 0:
            raise measurement.fault("Lumi must be positive, and LumiRelErr not negative")
        terms = measurement.all("ConstraintTerm")
        self._terms = {name: node for node in terms for name in node.words()}
        self._settings: dict[str, Settings] = {}
        self._derived: dict[str, str] = {}
        # Our name for each of ROOT's.
        self._names: dict[str, str] = {}
        modifiers = [m for channel in channels for sample in channel.all("Sample") for m in sample.children]
        dependents = {node.text("Name"): _dependents(node) for node in functions}
        for name in [*dependents, *(each.text("Name") for each in modifiers if each.tag == "NormFactor")]:
            self._names[name] = name
        self._taken = {*self._names, *(name for each in dependents.values() for name in each)}
        varied = [each for each in modifiers if each.tag in ("OverallSys", "HistoSys")]
        self._nuisances = {f"alpha_{each.text('Name')}" for each in varied}
        for node in functions:
            self._add_function(node, dependents[node.text("Name")])

    def named(self, prefix: str, name: str) -> str:
        """Our name for ROOT's `prefix` + `name`."""
        if prefix + name not in self._names:
            self._names[prefix + name] = prefix + name if name in self._taken else name
            self._taken.add(self._names[prefix + name])
        return self._names[prefix + name]

    def define(self, settings: Settings) -> None:
        """Keep a parameter's settings, unless it is defined already."""
        if settings.name not in self._derived:
            self._settings.setdefault(settings.name, settings)

    def luminosity(self) -> str:
        """The luminosity's parameter. It is relative: the samples are multiplied by its nominal value."""
        name = self._names.setdefault("Lumi", "Lumi" if LUMI in self._taken else LUMI)
        self._taken.add(name)
        error, fixed = self.lumi_error or 1.0, None if self.lumi_error else True
        self.define(Settings(name, [1.0], [(0.0, 10.0)], fixed, auxdata=[1.0], sigmas=[error]))
        return name

    def staterror(self, channel: str) -> str:
        """A channel's statistical error."""
        return self._names.setdefault(f"gamma_stat_{channel}", f"staterror_{channel}")

    def shape_nuisance(self, name: str) -> str:
        """The parameter of a HistoSys."""
        own = self.named("alpha_", name)
        if name in self._terms and self._kind(name) == "Uniform":
            self.define(Settings(own, sigmas=[UNIFORM_WIDTH]))
        return own

    def rate_nuisance(self, name: str) -> str | None:
        """The parameter or formula that moves an OverallSys; `None` if ROOT leaves it out."""
        kind = self._kind(name) if name in self._terms else "Gaussian"
        if kind in _REMOVING and self._terms[name].number("RelativeUncertainty", 0.0):
            message = f"{kind} with a RelativeUncertainty does nothing, as in ROOT, so {name!r} stays"
            journal.warn("no-constraint", f"{message}; {option('drop_syst')} of hepstat model removes it")
        elif kind in _REMOVING:
            journal.warn("no-constraint", f"{kind} removes the OverallSys {name!r}, as it does in ROOT")
            return None
        if kind not in ("Gamma", "LogNormal"):
            return self.shape_nuisance(name)
        error, alpha = self._terms[name].number("RelativeUncertainty"), f"alphaOfBeta_{name}"
        if error < 1e-100:
            raise self._terms[name].fault("RelativeUncertainty must be positive")
        if kind == "Gamma":
            beta = self._names.setdefault(f"beta_{name}", f"beta_{name}")
            self.define(Settings(beta, [1.0], [(0.0, 10.0)], factors=[error**-2], constraint="poisson"))
            self._derived[alpha] = f"(`{beta}` - 1) / {error!r}"
        else:
            own = self.named("alpha_", name)
            self.define(Settings(own, constraint="gaussian"))
            self._derived[alpha] = f"({1 + error!r} ** `{own}` - 1) / {error!r}"
        return alpha

    def config(self) -> Config:
        """The settings, changed as the measurement's ParamSetting elements say."""
        written = (name for node in self._measurement.all("POI") for name in node.words())
        pois = list(dict.fromkeys(self._names.get(name, name) for name in written))
        config = Config("", list(self._settings.values()), tests_first=len(pois) > 1).with_pois(pois)
        changes, unknown = [], []
        for node in self._measurement.all("ParamSetting"):
            for name in node.words():
                if not (own := self._own_name(name)):
                    unknown.append(name)
                    continue
                unit = self.lumi if name == "Lumi" else 1
                inits = [node.number("Val") / unit] if "Val" in node.attributes else None
                changes.append(Settings(own, inits, fixed=node.flag("Const", False) or None))
        unknown += [name for name in self._terms if f"alpha_{name}" not in self._nuisances]
        if unknown:
            journal.warn(
                "unknown-parameter",
                f"{self._measurement.place}: the measurement sets {listed(unknown)}, which the model lacks; "
                "ParamSetting takes ROOT's names, such as alpha_NAME, gamma_stat_CHANNEL_bin_0 and Lumi",
            )
        return replace(config.updated(*changes), derived=self._derived or None)

    def _own_name(self, name: str) -> str | None:
        """Our name for one of ROOT's, which may be that of a single bin."""
        if name not in self._names and (match := _ONE_BIN.fullmatch(name)) and match[1] in self._names:
            return f"{self._names[match[1]]}[{match[2]}]"
        # ROOT has no name for all the bins together.
        return None if name.startswith("gamma_") and name not in self._taken else self._names.get(name)

    def _kind(self, name: str) -> str:
        return self._terms[name].choice("Type", ("Gaussian", "Gamma", "Uniform", "LogNormal", *_REMOVING))

    def _add_function(self, node: Node, dependents: dict[str, list[float]]) -> None:
        def own(name: str) -> str:
            if name == "Lumi":
                return f"({self.lumi!r} * `{self.luminosity()}`)"
            return f"`{self._names[name]}`"

        for name, numbers in dependents.items():
            if name in self._nuisances:
                self.named("alpha_", name.removeprefix("alpha_"))
            elif name != "Lumi":
                self._names.setdefault(name, name)
            if len(numbers) == 1:
                self.define(Settings(self._names.get(name, name), numbers, fixed=True))
            elif numbers:
                *start, lower, upper = numbers
                start = start or [(lower + upper) / 2]
                self.define(Settings(self._names.get(name, name), start, [(lower, upper)]))
        with located(node.place):
            formula = root_formula(node.text("Expression"), [*dependents, *self._names, "Lumi"], node.place)
        self._derived[node.text("Name")] = formula.substituted(own)


def _dependents(node: Node) -> dict[str, list[float]]:
    """Each name, with any [value], [low,high] or [value,low,high]."""
    text, found, position = node.text("Dependents").strip(), {}, 0
    while position < len(text):
        match = _DEPENDENT.match(text, position)
        numbers = [to_number(word) for word in match[2].split(",")] if match and match[2] else []
        if not match or None in numbers or len(numbers) > 3:
            raise node.fault(f"Dependents={text[:80]!r} is not a list such as mu[1,0,10],k")
        found[match[1]], position = [each for each in numbers if each is not None], match.end()
    return found
