"""How many events decide a test, and so whether it takes toys or the asymptotic formulae.

A log-likelihood ratio is Σ n·w less a constant, where w is the logarithm of the ratio of a count's two means.
The formulae take that sum as Gaussian, and there are three ways for it not to be.

- It is skewed. One over its squared skewness is the effective count N = (Σ n·w²)³ / (Σ n·w³)², with
  w = ln(1 + s/b). For one bin N is n itself. Z is then off by about 1/(6√N).
- Few control events (sidebands, or simulated events) measure a nuisance. The ratio q divided by Σ w² of those
  counts is their harmonic mean, each taken by its share in q.
- It moves in steps of one event, as it does if one bin decides or several have the same w. The tail then
  holds all outcomes that tie with the observed one, which is half a step more than the formulae give it.
"""

import math

import numpy as np
from msgspec import Struct

from hepstat_cli import journal
from hepstat_cli.document.results.limit import MethodChoice
from hepstat_cli.errors import option
from hepstat_cli.inference.testing.method import PValueMethod
from hepstat_cli.likelihood import Likelihood, Prediction
from hepstat_cli.numerics.arrays import Array, Mask, with_value

# Above this `Likelihood.size`, toys take over a second.
_SLOW_SIZE = 20
# A bin is a control if its s/b is below this share of the largest, and it does not speak for the signal.
_CONTAMINATION = 0.03
# An event with a larger w decides a test by itself, so how much larger does not matter.
_DECISIVE = 3.0
# Other bins that blur a step of this w leave no ties, however much wider the step is.
_WIDEST_STEP = 1.0
# Below this q0, the two fits differ by no more than their precision.
_LEAST_EXCESS = 1e-3
# The freedom of the signal's shape raises Z in proportion to Z, so it matters only above this q0.
_CLEAR_EXCESS = 4.0


class Regime(Struct, frozen=True):
    """The three measures above, for one test."""

    events: float
    control_events: float = math.inf
    half_step: float = 0.0

    def needed(self, size: float) -> "Regime":
        """The least with which the formulae hold, in a model of that size."""
        return _ADEQUATE if size > _SLOW_SIZE else _AMPLE

    def shortfall(self, size: float) -> tuple[str, str] | None:
        """Why the formulae do not hold in a model of that size, as a key and in words."""
        needed = self.needed(size)
        if self.events < needed.events:
            return "few-events", f"{_floored(self.events)} effective events are too few"
        if self.control_events < needed.control_events:
            return "few-control-events", f"{_floored(self.control_events)} control events are too few"
        if self.half_step > needed.half_step:
            return "ties", f"one event is a step of {2 * self.half_step:.2f}σ, too coarse"
        return None


# Where the formulae come within about 3% of a limit by toys and 0.05 of Z (benchmarks/method_switch.py);
# and with a margin, which a model asks for if its toys cost next to nothing.
_ADEQUATE, _AMPLE = Regime(6.0, 25.0, 0.035), Regime(10.0, 50.0, 0.025)
ENOUGH_EVENTS, FEW_CONTROL_EVENTS = _ADEQUATE.events, _AMPLE.control_events


def choose_method(asked: PValueMethod, regime: Regime | None, size: float = 0) -> tuple[bool, MethodChoice]:
    """Whether to use toys, and why. Without a `regime`, the data are beyond the reach of toys."""
    count = regime.events if regime and math.isfinite(regime.events) else None
    if regime is None or not (shortfall := regime.shortfall(size)):
        reason = "asked" if asked != "auto" else "beyond-toys" if regime is None else "enough-events"
        return asked == "toys", MethodChoice(reason=reason, effective_count=count)
    reason, few = shortfall[0], f"{shortfall[1]} for the asymptotic formulae"
    if asked == "asymptotic" and regime.shortfall(math.inf):
        journal.warn("few-events", f"{few}; they may overstate the result, so leave out {option('method')}")
    elif asked == "auto" and size > _SLOW_SIZE:
        faster = f"a larger {option('precision')} makes them faster"
        journal.remark(f"{few}, so toys are used; {faster}")
    return asked != "asymptotic", MethodChoice(
        reason=reason if asked == "auto" else "asked", effective_count=count
    )


def exact_choice(asked: PValueMethod) -> MethodChoice:
    """Why a model that has an exact test gets it."""
    return MethodChoice(reason="exact-test" if asked == "auto" else "asked")


class CountWeights:
    """The w of every count, between the fits `without` and `with_signal` (n, P) whose ratio is `q` (n,).

    The nuisances differ between the fits, so sidebands have their weights too. The bins come first in `means`
    and `weights` (n, counts), and then the auxiliary counts. `is_control` marks those that hold no signal.
    """

    @np.errstate(all="ignore")
    def __init__(
        self, likelihood: Likelihood, poi: int, without: Array, with_signal: Array, q: Array
    ) -> None:
        constraints, self._q = likelihood.constraints, np.maximum(q, 1e-12)
        self._free = int((~likelihood.parameters.holding(poi, *constraints.index)).sum())
        background, total = (
            bin_means(likelihood, x) for x in (with_value(with_signal, poi, 0.0), with_signal)
        )
        self.bins, self._is_counted = total.shape[1], likelihood.counts is not None
        self.means, self._other_means = (
            np.concatenate([bins, constraints.tau * x[:, constraints.poisson]], axis=1)
            for bins, x in ((bin_means(likelihood, without), without), (total, with_signal))
        )
        self._binomial_step = 0.0 if self._is_counted else _binomial_half_step(likelihood, with_signal[0])
        shift = self._other_means - self.means
        self.weights = np.sign(shift) * _log_ratios(np.minimum(self.means, self._other_means), np.abs(shift))
        if (is_emptied := total <= 0).any():
            # Nuisances that empty a bin hide its signal, which the nominal ones show.
            nominal = with_value(
                np.tile(likelihood.parameters.start, (len(q), 1)), poi, with_signal[:, [poi]]
            )
            background, total = (
                np.where(is_emptied, bin_means(likelihood, x), fitted)
                for x, fitted in ((with_value(nominal, poi, 0.0), background), (nominal, total))
            )
        purity = np.minimum(_log_ratios(background, np.abs(total - background)), _DECISIVE)
        is_slight = purity <= _CONTAMINATION * purity.max(axis=1, keepdims=True, initial=0)
        self.is_control: Mask = np.ones(shift.shape, dtype=bool)
        self.is_control[:, : self.bins] = is_slight & (shift[:, : self.bins] * (total - background) <= 0)

    @np.errstate(all="ignore")
    def control_events(self, more: Array | float = 0.0) -> Array:
        """(n,), with `more` in Σ w². Each free parameter is measured once, however many bins share it."""
        means = 0.5 * (self.means + self._other_means)
        # This form of w stays finite for an empty sideband, which counts for no less than one event.
        squares = np.square(self._other_means - self.means) / (means * np.maximum(means, 1))
        squares = np.where(self.is_control & (means > 0), squares, 0)
        largest = -np.sort(-squares[:, : self.bins], axis=1)[:, : max(self._free, 1)]
        events: Array = self._q / (largest.sum(axis=1) + squares[:, self.bins :].sum(axis=1) + more)
        return events

    @np.errstate(all="ignore")
    def half_step(self) -> Array:
        """(n,), in σ. The other bins blur a leading bin's steps, by their sum's characteristic function."""
        weights = np.where(self.is_control, 0, np.abs(self.weights))
        leading = np.argsort(-self._other_means * np.square(np.minimum(weights, _DECISIVE)), axis=1)[:, :3]
        steps, means = (
            np.take_along_axis(each, leading, axis=1) for each in (weights, self.means + self._other_means)
        )
        phases = np.minimum(weights, _WIDEST_STEP)[:, None] / np.minimum(steps, _WIDEST_STEP)[:, :, None]
        blur = (self.means[:, None] * (1 - np.cos(2 * np.pi * phases))).sum(axis=2)
        # A bin that seldom has an event seldom makes its step.
        lasting = np.where(steps > 0, steps * np.exp(-blur) * np.minimum(means, 1), 0)
        halves: Array = 0.5 * lasting.max(axis=1, initial=0) / np.sqrt(self._q)
        return np.maximum(halves, self._binomial_step)

    def control_shares(self) -> Array:
        """Each control count's share in the variance that they all give to the first pair's ratio."""
        variances = (0.5 * (self.means + self._other_means) * self.weights**2)[0, self.is_control[0]]
        shares: Array = variances / variances.sum() if variances.any() else np.ones_like(variances)
        return shares

    def regimes(self, events: Array, more: Array | float = 0.0) -> list[Regime]:
        """One for each pair. Unbinned events have steps only where they are few anyway."""
        has_steps = self._is_counted or self._binomial_step > 0
        columns = events, self.control_events(more), self.half_step() * has_steps
        return [Regime(*row) for row in np.stack(columns, axis=1).tolist()]


def discovery_regimes(likelihood: Likelihood, poi: int, null: Array, best: Array, q0: Array) -> list[Regime]:
    """For the fits (n, P) without and with signal. Without an excess, N is that under the nominal signal.

    An excess pulls the background up in the fit without signal, so the free fit has its say in N too.
    """
    signals = np.where(best[:, [poi]] > 0, best[:, [poi]], 1.0)
    events = np.minimum(
        *(effective_counts(likelihood, poi, with_value(x, poi, signals), False) for x in (null, best))
    )
    weights = CountWeights(likelihood, poi, null, best, q0)
    regimes = weights.regimes(events, np.where(q0 > _CLEAR_EXCESS, _signal_freedom(likelihood, poi, best), 0))
    return [each if q > _LEAST_EXCESS else Regime(each.events) for each, q in zip(regimes, q0, strict=True)]


def effective_counts(likelihood: Likelihood, poi: int, x: Array, of_signal: bool) -> Array:
    """N for the signal at each row of `x` (n, P). The counts are the signal, or else the background."""
    return _effective(bin_means(likelihood, with_value(x, poi, 0.0)), bin_means(likelihood, x), of_signal)


def effective_count(likelihood: Likelihood, poi: int, x: Array, mu: float, of_signal: bool) -> float:
    """N for the signal at `mu`, with the nuisances at the point `x` (P,)."""
    return effective_counts(likelihood, poi, with_value(x[None], poi, mu), of_signal).item()


def effective_count_between(
    without: list[Prediction], with_signal: list[Prediction], of_signal: bool
) -> float:
    """N for the signal that is the difference of two predictions."""
    return _effective(_counted(without)[None], _counted(with_signal)[None], of_signal).item()


@np.errstate(all="ignore")
def _signal_freedom(likelihood: Likelihood, poi: int, best: Array) -> Array:
    """(n,): by how much q0 gains, as the errors of a simulated signal let each bin follow its own data."""
    own = likelihood.parameters.per_bin & ~likelihood.parameters.fixed
    if not own.any() or not (own := own & likelihood.signal_only(poi)).any():
        return np.zeros(len(best))
    errors = likelihood.constraints.priors(likelihood.observed.aux, len(own))[1]
    means, background, raised = (
        bin_means(likelihood, x) for x in (best, with_value(best, poi, 0), best + own * errors)
    )
    shares = np.nan_to_num((means - background) ** 2 / means)
    # What all bins do together is a change of the POI, and gains nothing.
    gains = (raised - means) ** 2 / means * (1 - shares / shares.sum(axis=1, keepdims=True))
    freedom: Array = np.nan_to_num(gains).sum(axis=1)
    return freedom


def _binomial_half_step(likelihood: Likelihood, x: Array) -> float:
    """Half an event, in σ of all the trials that pass; zero if nothing is binomial."""
    if all(channel.trials is None for channel in likelihood.structure()):
        return 0.0
    pairs = [(p.yields.sum(axis=0), p.trials) for p in likelihood.predict(x) if p.trials is not None]
    variance = sum(float(mean @ (1 - mean / np.maximum(trials, 1))) for mean, trials in pairs)
    return 0.5 / math.sqrt(max(variance, 1.0))


def bin_means(likelihood: Likelihood, x: Array) -> Array:
    """The means (n, bins) of all that is counted, at the points `x` (n, P)."""
    counts = likelihood.counts
    return counts.means(x) if counts else np.array([_counted(likelihood.predict(point)) for point in x])


def _counted(predictions: list[Prediction]) -> Array:
    """The means of the counts, and after them those of the trials that fail."""
    failing = (p.trials - p.yields.sum(axis=0) for p in predictions if p.trials is not None)
    return np.concatenate(
        [[], *(p.yields.sum(axis=0) for p in predictions if p.data_errors is None), *failing]
    )


def _log_ratios(background: Array, signal: Array) -> Array:
    return np.log1p(signal / np.maximum(background, 1e-9 * signal + 1e-300))


@np.errstate(all="ignore")
def _effective(background: Array, total: Array, of_signal: bool) -> Array:
    """For each row of mean counts. Infinite where there is no signal."""
    signal = np.abs(total - background)
    weight = _log_ratios(background, signal)
    largest = weight.max(axis=1, keepdims=True, initial=0)
    events = signal if of_signal else np.maximum(background, 0)
    second, third = ((events * (weight / largest) ** power).sum(axis=1) for power in (2, 3))
    return np.where(largest[:, 0] > 0, np.where(third > 1e-100, second**3 / third**2, 0.0), np.inf)


def _floored(count: float) -> str:
    return f"{math.floor(10 * count) / 10:g}"
