"""All checks of a model, in the order in which they make sense."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np
from msgspec.structs import replace

from hepstat_cli import journal
from hepstat_cli.document.results.check import Agreement, CheckResult, Finding
from hepstat_cli.errors import NoResultError
from hepstat_cli.fitting.best_fit import best_fit
from hepstat_cli.fitting.initialise import initialise
from hepstat_cli.fitting.regions import signal_strengths, started, without_signal
from hepstat_cli.inference.check.agreement import check_agreement, check_nuisances, compare_slices
from hepstat_cli.inference.check.findings import finding, summarised
from hepstat_cli.inference.check.structure import check_counts, check_degeneracy, check_poi
from hepstat_cli.inference.check.templates import check_simulation, check_variations
from hepstat_cli.inference.check.yields import check_yields, nominal_channels, nominal_point
from hepstat_cli.inference.poi import with_bounds_for
from hepstat_cli.likelihood import Likelihood
from hepstat_cli.likelihood.compile import compile_model
from hepstat_cli.spec.joint import parts_of
from hepstat_cli.spec.model import ModelSpec
from hepstat_cli.spec.regions import awaits_data
from hepstat_cli.spec.slices import SlicedCounts
from hepstat_cli.spec.workspace import Workspace

# Warnings of the readers that bear on the result.
_FROM_READING = (
    "flow-bins",
    "empty-sample",
    "mirrored-variation",
    "no-sumw2",
    "no-mc-errors",
    "several-entries",
)
# With these errors the model cannot even give its own expectation.
_UNSOUND = ("undefined-prediction", "negative-prediction")
# With these there is nothing to fit.
_UNFIT = ("data-without-prediction", *_UNSOUND)
# With these a limit can still be set.
_HARMLESS = {"empty-background", "data-without-prediction"}


def check_model(
    spec: ModelSpec,
    caveats: Iterable[journal.Caveat] = (),
    sliced: Sequence[SlicedCounts] = (),
    fit: bool = True,
    everything: bool = False,
) -> CheckResult:
    """`caveats` are the warnings from reading the model. Unless `everything`, long lists are cut short."""
    likelihood = seen = initialise(compiled := compile_model(spec))
    if awaits_data(spec) and compiled.samples():
        seen = without_signal(seen := started(compiled), signal_strengths(seen))
    read = [each for each in dict.fromkeys(caveats) if each.code in _FROM_READING]
    findings = [replace(finding("warning", c.code, c.cause), where=c.place or "the input") for c in read]
    comparisons = []
    with np.errstate(all="ignore"):
        findings += _before_fit(spec, likelihood)
        if sliced and not likelihood.parameters.pois:
            # A comparison of data with simulation needs no signal.
            findings = [each for each in findings if each.code != "idle-poi"]
        agreement = _after_fit(likelihood, seen, findings, fit)
        for counts in sliced:
            comparison, found = compare_slices(counts)
            comparisons.append(comparison)
            findings += found
    return summarised(findings, agreement, comparisons, everything)


def _before_fit(spec: ModelSpec, likelihood: Likelihood) -> list[Finding]:
    findings: list[Finding] = []
    binned = [part for part in parts_of(spec) if isinstance(part, Workspace)]
    templates = {channel.name: channel for part in binned for channel in part.channels}
    # Masked templates are checked too, and masked data are not.
    for nominal in nominal_channels(likelihood.whole.without_data() if likelihood.regions else likelihood):
        channel = templates.get(nominal.channel)
        findings += check_yields(nominal, has_fixed_bins=channel is not None)
        if channel is not None and np.isfinite(nominal.yields).all():
            findings += [*check_simulation(channel, nominal), *check_variations(channel, nominal)]
    if not any(each.code in _UNSOUND for each in findings):
        findings += check_poi(likelihood, spec.config.needed_pois)
    return findings


def _after_fit(
    likelihood: Likelihood, seen: Likelihood, findings: list[Finding], fit: bool
) -> list[Agreement]:
    """Add what needs a fit, to the model's own expectation or to the data. `seen` has those not blinded."""
    codes = {each.code for each in findings}
    if "undefined-prediction" in codes:
        return []
    parameters, point = likelihood.parameters, nominal_point(likelihood)
    agreement: list[Agreement] = []

    def fit_data() -> Iterable[Finding]:
        opened = with_bounds_for(seen, "opened", *parameters.pois)
        best = best_fit(opened, opened.observed)
        # A factor fitted to zero would hide the parameters that it multiplies.
        point[:] = np.where(best.at_bound | (best.held & ~parameters.fixed), point, best.x)
        channels, disagreements = check_agreement(best)
        agreement.extend(channels)
        return [*check_nuisances(best), *disagreements]

    if fit and seen.has_data and not codes.intersection(_UNFIT):
        findings += _fitting(fit_data, "the data")
    findings += check_degeneracy(likelihood, point)
    if {each.code for each in findings if each.severity == "error"} <= _HARMLESS:
        for name in (parameters.names[poi] for poi in parameters.pois if not parameters.fixed[poi]):
            findings += _fitting(partial(check_counts, likelihood, point, name), "the expected background")
    return agreement


def _fitting(checks: Callable[[], Iterable[Finding]], what: str) -> list[Finding]:
    """The findings of checks that fit, with whatever troubled their fits."""
    with journal.keeping() as notes:
        try:
            findings = list(checks())
        except NoResultError as error:
            cause = ": ".join(filter(None, (error.place, error.cause)))
            findings = [finding("error", "fit-failed", f"in a fit to {what}, {cause}")]
    return findings + [finding("warning", c.code, f"in a fit to {what}, {c.message}") for c in notes.caveats]
