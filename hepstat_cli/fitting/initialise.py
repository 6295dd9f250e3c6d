"""The step between compiling a model and fitting it."""

from hepstat_cli.errors import UsageError, option
from hepstat_cli.likelihood import Likelihood

_BLINDED = "data are blinded, and their expectation comes from a fit of the open data without signal"


def initialise(likelihood: Likelihood) -> Likelihood:
    """With each guessed parameter starting from a fit to the data, and integrals made accurate there.

    A shape that turns out negative or undefined at that point is refused. Templates need none of this.
    A blinded model becomes one without data, whose nominal values are those that the other data fit.
    """
    if likelihood.regions:
        return _with_regions(likelihood)
    if all(term.family != "shapes" for term in likelihood.terms):
        return likelihood
    from hepstat_cli.fitting.starts.shapes import initialise_shapes

    return initialise_shapes(likelihood)


def _with_regions(likelihood: Likelihood) -> Likelihood:
    from hepstat_cli.fitting.regions import started
    from hepstat_cli.spec.regions import awaits_data

    assert likelihood.regions is not None
    if awaits_data(likelihood.regions.spec):
        from hepstat_cli.fitting.blinded import expecting
        from hepstat_cli.likelihood.compile import compile_model

        return initialise(compile_model(expecting(likelihood, {}))).without_data(_BLINDED)
    if not likelihood.samples():
        advice = f"lift a mask with {option('unmask')}, or take expected data with {option('asimov', 'MU')}"
        raise UsageError("all data are masked or blinded, so there is nothing to fit", advice)
    return started(likelihood)
