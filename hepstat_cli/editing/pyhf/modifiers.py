"""Our additions to HistFactory, rewritten as pyhf's seven modifiers: exactly, where that is possible."""

import math

import numpy as np
from msgspec.structs import replace

from hepstat_cli import journal
from hepstat_cli.editing.parts import map_modifiers, map_samples, modifier_names, modifiers_of, scaled
from hepstat_cli.editing.rename import rename_parameters
from hepstat_cli.editing.variations import with_symmetric_constraints
from hepstat_cli.errors import InputError, listed, option
from hepstat_cli.spec import workspace as spec
from hepstat_cli.spec.config import Settings
from hepstat_cli.spec.workspace import HistoSys, Modifier, NormFactor, NormSys, Sample, ShapeSys, StatError
from hepstat_cli.syntax.names import family_of

# Up to this κ, pyhf's polynomial is within 1e-5 of a symmetric lnN.
_LARGEST_EXACT_KAPPA = 2.0
_Use = tuple[spec.Channel, Sample, Modifier]


class Approximations:
    """What had to be approximated, and in which parameters or samples."""

    def __init__(self) -> None:
        self._names: dict[tuple[str, str], dict[str, None]] = {}

    def note(self, what: str, name: str, instead: str) -> None:
        """Record that `what`, in `name`, was replaced."""
        self._names.setdefault((what, instead), {})[name] = None

    def refuse_or_warn(self, approximate: bool) -> None:
        """Refuse the changes, or warn of each."""
        if self._names and not approximate:
            parts = "; ".join(f"{what} ({listed(names, 3)})" for (what, _), names in self._names.items())
            raise InputError(
                f"pyhf cannot express {parts}",
                f"add {option('approximate')} to write its nearest equivalents",
            )
        for (what, instead), names in self._names.items():
            journal.warn("approximated", f"{what} became {instead}: {listed(names)}")


def with_plain_modifiers(workspace: spec.Workspace, changes: Approximations) -> spec.Workspace:
    """The workspace with only pyhf's modifiers, constraints and interpolations."""
    uses: dict[str, list[_Use]] = {}
    for use in modifiers_of(workspace):
        uses.setdefault(use[2].name, []).append(use)
    config = workspace.config
    if named := modifier_names(workspace, spec.BinFactors):
        raise _impossible("these factors of single bins", listed(sorted(named)))
    if formulas := [name for name in config.derived or {} if name in uses]:
        raise _impossible("a yield that is a formula", listed(formulas))
    if config.constraints:
        raise _impossible("a constraint on a formula", listed(each.formula for each in config.constraints))
    for each in config.parameters:
        if each.sigmas_below and family_of(each.name) in uses:
            changes.note("a two-sided Gaussian constraint", each.name, "one of the mean width")
    config = with_symmetric_constraints(config, {each.name for each in config.parameters})
    rewriter = _Rewriter({each.name: each for each in config.parameters}, changes)
    for name, its_uses in uses.items():
        rewriter.plan(name, its_uses)
    plain = map_samples(map_modifiers(workspace, rewriter.modifier), rewriter.sample)
    plain = plain.with_config(replace(config, parameters=list(rewriter.settings.values()), derived=None))
    return rename_parameters(plain, rewriter.new_names)


def _impossible(what: str, name: str) -> InputError:
    return InputError(f"pyhf cannot express {what} ({name}), even approximately")


class _Rewriter:
    """First `plan` decides what each parameter becomes; then `modifier` and `sample` carry that out."""

    def __init__(self, settings: dict[str, Settings], changes: Approximations) -> None:
        self.settings, self.changes = settings, changes
        self.new_names: dict[str, str] = {}
        self._kinds: dict[str, type[Modifier]] = {}
        # The centre and the κ of each constrained factor that becomes a normsys.
        self._log_normals: dict[str, tuple[float, float]] = {}

    def plan(self, name: str, uses: list[_Use]) -> None:
        """Decide what a parameter becomes."""
        first, settings = uses[0][2], self.settings.get(name, Settings(name))
        kind, constraint = type(first), settings.constraint
        if name in self.settings:
            self.settings[name] = replace(settings, constraint=None)
        if kind in (NormSys, HistoSys):
            self._plan_shift(settings, [modifier for _, _, modifier in uses])
        elif (
            kind is spec.Lumi and name != "lumi" and "lumi" not in {*self.settings, *self.new_names.values()}
        ):
            self.changes.note("a lumi modifier of another name", name, "'lumi'")
            self.new_names[name] = "lumi"
        elif (kind is spec.Lumi and name != "lumi") or (
            kind is NormFactor and constraint not in (None, "none")
        ):
            self._plan_constrained_factor(settings, uses)
        elif kind is spec.AdditiveError:
            self.changes.note("autoMCStats' additive error", name, "a staterror")
            self._kinds[name] = StatError
            self.settings = {key: each for key, each in self.settings.items() if family_of(key) != name}
            self.settings[name] = Settings(name, fixed=settings.fixed)
        elif kind is StatError and constraint == "poisson" and len(uses) > 1:
            self.changes.note("a Poisson constraint on a staterror", name, "a Gaussian")
            self.settings[name] = replace(self.settings[name], auxdata=None, factors=None)
        elif (kind, constraint) in ((StatError, "poisson"), (ShapeSys, "gaussian")):
            self._kinds[name] = ShapeSys if kind is StatError else StatError
        elif kind is spec.ShapeFactor and constraint not in (None, "none"):
            raise _impossible("a per-bin error shared by several samples", name)
        elif kind in (StatError, ShapeSys, spec.Lumi) and constraint == "none":
            raise _impossible("an error without its constraint", name)

    def modifier(self, sample: Sample, modifier: Modifier) -> Modifier:
        """One modifier, rewritten."""
        name, kind = modifier.name, self._kinds.get(modifier.name)
        if name in self._log_normals:
            _, kappa = self._log_normals[name]
            return NormSys(name, spec.NormSysData(kappa, 1 / kappa))
        if kind is NormFactor:
            return NormFactor(name)
        if kind is StatError or kind is ShapeSys:
            # The settings give a former factor's constraint; its error only has to be there.
            return kind(name, modifier.data if isinstance(modifier, spec.BinErrors) else sample.data)
        if isinstance(modifier, NormSys):
            high, low = modifier.data.hi, modifier.data.lo
            is_simple = math.isclose(high * low, 1) and max(high, low) <= _LARGEST_EXACT_KAPPA
            if modifier.interpolation != "code4" and not is_simple:
                instead = "pyhf's, equal at 0 and beyond ±1"
                whose = "Combine's" if modifier.interpolation == "combine" else "an exponential"
                self.changes.note(f"{whose} interpolation of a rate", name, instead)
            return NormSys(name, modifier.data)
        if isinstance(modifier, HistoSys):
            if modifier.scale != modifier.blend:
                self.changes.note("a shape's blending width", name, "±1")
            if modifier.scale != 1:
                shifts = modifier.scale * (np.array(modifier.templates) - sample.data)
                modifier = modifier.with_templates(*(sample.data + shifts).tolist())
            # Built afresh, since a default that was spelt out is written out again, and pyhf refuses it.
            return HistoSys(name, modifier.data)
        return modifier

    def sample(self, channel: spec.Channel, sample: Sample) -> Sample:
        """One sample whose modifiers are rewritten already."""
        if sample.morph == "log":
            self.changes.note("a logarithmic morph (shapeN)", f"{channel.name}/{sample.name}", "a linear one")
        elif sample.morph != "linear" and self._reaches_floor(sample):
            self.changes.note("a morph that stops at zero", f"{channel.name}/{sample.name}", "a linear one")
        if centres := [self._log_normals[m.name][0] for m in sample.modifiers if m.name in self._log_normals]:
            sample = scaled(sample, math.prod(centres), math.prod(centres))
        return replace(sample, morph="linear")

    def _reaches_floor(self, sample: Sample) -> bool:
        lowest = np.array(sample.data, dtype=float)
        for each in sample.modifiers:
            if isinstance(each, HistoSys):
                bounds = self.settings.get(each.name, Settings("")).bounds or [(-5, 5)]
                reach = max(1e6 if end is None else abs(end) for end in bounds[0])
                shift = np.min(each.templates, axis=0) - sample.data
                lowest += max(reach, 1) * np.minimum(shift, 0)
        return bool(lowest.min() < 0)

    def _plan_shift(self, settings: Settings, modifiers: list[Modifier]) -> None:
        name, first = settings.name, modifiers[0]
        if settings.constraint in (None, "gaussian") and settings.sigmas in (None, [1.0]):
            if name in self.settings:
                self.settings[name] = replace(self.settings[name], sigmas=None)
            return
        is_one_factor = isinstance(first, NormSys) and all(each == first for each in modifiers)
        if not (isinstance(first, NormSys) and is_one_factor and settings.constraint == "none"):
            raise _impossible("a variation without a unit Gaussian constraint", name)
        self.changes.note("a flat nuisance (lnU)", name, "a normfactor between the same yields")
        ends = [5.0 if end is None else abs(end) for end in (settings.bounds or [(None, None)])[0]]
        factors = sorted([1.0, first.data.lo ** ends[0], first.data.hi ** ends[1]])
        self._kinds[name] = NormFactor
        self.settings[name] = Settings(name, [1.0], [(factors[0], factors[-1])], settings.fixed)

    def _plan_constrained_factor(self, settings: Settings, uses: list[_Use]) -> None:
        name, (channel, sample, _) = settings.name, uses[0]
        is_count = settings.constraint == "poisson"
        sigma = (settings.sigmas or [1.0])[0]
        tau = (settings.factors or [sigma**-2])[0]
        aux = (settings.auxdata or [tau if is_count else 1.0])[0]
        if settings.fixed:
            self._kinds[name] = NormFactor
            self.settings[name] = Settings(name, settings.inits or [1.0], fixed=True)
        elif len(uses) == 1 and channel.bins == 1 and sample.data[0] > 0:
            self._kinds[name] = ShapeSys if is_count else StatError
            width = Settings(name, factors=[tau]) if is_count else Settings(name, sigmas=[sigma])
            self.settings[name] = replace(width, inits=settings.inits, bounds=settings.bounds, auxdata=[aux])
        elif aux > 0:
            instead = "a log-normal of the same relative width"
            self.changes.note("a constrained factor (gmN, param)", name, instead)
            self._log_normals[name] = (aux / tau, 1 + aux**-0.5) if is_count else (aux, 1 + sigma / aux)
            del self.settings[name]
        else:
            raise _impossible("a constrained factor, centred on zero or below, over several bins", name)
