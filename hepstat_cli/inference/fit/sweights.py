"""sWeights: event weights that pick out one component of a fit, with their own uncertainty.

With yields N and densities f, the weight of component s is w_s = Σ_k V_sk·f_k / Σ_k N_k·f_k, where V⁻¹ sums
f_j·f_k / (Σ N·f)² over the events (Pivk and Le Diberder, Nucl. Instrum. Meth. A 555 (2005) 356).

V and the shapes are estimated from the same events, so some of component k leaks into w_s. A later fit must
allow for that (Langenbruch, Eur. Phys. J. C 82 (2022) 393; Dembinski et al., Nucl. Instrum. Meth. A 1040
(2022) 167270). With q_k = N_k·f_k / Σ N·f, the identity Σ w_s·q_k = δ_sk·N_k holds in any sample. Its
derivative says how many events of k leak into s for the sake of one event e:

    −w_s(e)·q_k(e) − (Σ w_s·∂q_k − δ_sk·∂N_k)·H⁻¹·∂ ln Σ N·f(e),

where ∂ is along the fit's parameters and H is its Hessian. The principal components of these leaks are
independent sources of error, each of unit variance.
"""

import numpy as np
from msgspec import Struct

from hepstat_cli.errors import NoResultError, listed, located
from hepstat_cli.fitting.minimum import Minimum
from hepstat_cli.likelihood.shapes.events import EventTerm
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.numerics.dual import Dual

# An eigenvalue below this share of the largest is rounding.
_ROUNDING = 1e-10


class SWeights(Struct, frozen=True):
    """For the E events of all channels, end to end, and K sources of error."""

    # By component, (E,).
    weights: dict[str, Array]
    # By component, (K, E): how its weights change if a source moves by one standard deviation.
    shifts: dict[str, Array]
    # (K, E): how far each event moves each source.
    influences: Array


class _Channel:
    """The `weights` (S, E) of a channel's S components, and the parts of the leaks between them."""

    def __init__(self, term: EventTerm, best: Minimum) -> None:
        fixed, everything = best.likelihood.parameters.fixed, np.arange(len(best.x))
        self.names, count = [each.name for each in term.components], len(term.components)
        scope = term.scope(best.x[None], fixed, 1)
        yields = [Dual.of(each.fitted_events(scope)) for each in term.components]
        self.yields, own = np.ravel([each.value for each in yields]), term.observed[-1][0]
        if absent := [name for name, events in zip(self.names, self.yields, strict=True) if not events]:
            raise NoResultError(f"the fit finds no events of {listed(absent)}", "leave that shape out")
        parts = np.concatenate([np.concatenate(m.each()) for m in term.mixtures(best.x, fixed)], axis=1)
        shares = parts / parts.sum(axis=0)
        overlap = (own * shares) @ shares.T
        size = np.sqrt(np.abs(np.diagonal(overlap)))
        if not size.all() or np.linalg.cond(overlap / size / size[:, None]) > 1 / _ROUNDING:
            raise NoResultError(f"the events cannot tell {listed(self.names)} apart")
        self.weights = own * self.yields[:, None] * np.linalg.solve(overlap, shares)
        # (S·S, E): the leaks at fixed parameters. (S·S, P): their slopes. (P, E): each event's score.
        self.direct = (self.weights[:, None] * shares).reshape(count * count, -1)
        slopes, scores, done = np.zeros((count, count, len(best.x))), [], 0
        for mixture in term.mixtures(best.x, fixed):
            part = slice(done, done := done + mixture.size[1])
            each = np.stack([mixture.jacobian(everything, [k])[0] for k in range(count)]) / mixture.value()
            scores.append(each.sum(axis=0))
            slopes += np.tensordot(self.weights[:, part], each - shares[:, None, part] * scores[-1], (1, 2))
        for k, events in enumerate(yields):
            for column, slope in events.first.items():
                slopes[k, k, column] -= np.ravel(slope)[0]
        self.slopes, self.scores = slopes.reshape(count * count, -1), own * np.concatenate(scores, axis=1)


def sweights_of(best: Minimum) -> SWeights:
    """The weights after a fit to unbinned events. Any weight that an event had is a factor in them."""
    channels = []
    for term in best.likelihood.terms:
        assert isinstance(term, EventTerm)
        with located(f"channel {term.name!r}" if len(best.likelihood.terms) > 1 else ""):
            channels.append(_Channel(term, best))
    rows, columns = (_spans([each.direct.shape[axis] for each in channels]) for axis in (0, 1))
    everything = np.arange(len(best.x))
    response = np.concatenate([c.slopes for c in channels]) @ best.inverse_hessian.between(
        everything, everything
    )
    leaks = -response @ np.concatenate([each.scores for each in channels], axis=1)
    for each, own_rows, events in zip(channels, rows, columns, strict=True):
        leaks[own_rows, events] -= each.direct
    # The measurements behind constraints fluctuate too.
    widths = best.likelihood.constraints.priors(best.data.aux, len(best.x))[1]
    outside = response[:, widths > 0] / widths[widths > 0]
    variances, axes = np.linalg.eigh(leaks @ leaks.T + outside @ outside.T)
    kept = np.flatnonzero(variances > _ROUNDING * max(variances[-1], 1))[::-1]
    errors, axes, total = np.sqrt(variances[kept]), axes[:, kept], leaks.shape[1]
    weights: dict[str, Array] = {}
    shifts: dict[str, Array] = {}
    for each, own_rows, events in zip(channels, rows, columns, strict=True):
        leaked = (axes[own_rows] * errors).reshape(len(each.names), len(each.names), len(kept))
        for name, own, gained in zip(each.names, each.weights, leaked, strict=True):
            weights.setdefault(name, np.zeros(total))[events] = own
            shift = shifts.setdefault(name, np.zeros((len(kept), total)))
            shift[:, events] = (gained.T / each.yields) @ each.weights
    return SWeights(weights, shifts, (axes / errors).T @ leaks)


def _spans(sizes: list[int]) -> list[slice]:
    return [slice(end - size, end) for size, end in zip(sizes, np.cumsum(sizes).tolist(), strict=True)]
