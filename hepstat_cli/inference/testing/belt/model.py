"""The belt of any model: exact where it counts one bin and has no nuisances, and else by toys."""

from hepstat_cli.document.results.belt import BeltResult
from hepstat_cli.inference.ensemble.plan import ToyPlan
from hepstat_cli.inference.poi import focused
from hepstat_cli.inference.testing.belt.counting import CountingExperiment, counting_belt
from hepstat_cli.inference.testing.belt.one_count import one_count
from hepstat_cli.inference.testing.belt.plan import BeltPlan
from hepstat_cli.likelihood import Likelihood


def model_belt(likelihood: Likelihood, plan: BeltPlan, toys: ToyPlan, poi: str | None = None) -> BeltResult:
    """The interval of `poi`, and the belt around it."""
    return parameter_belt(*focused(likelihood, poi, "physical"), plan, toys)


def parameter_belt(likelihood: Likelihood, poi: int, plan: BeltPlan, toys: ToyPlan) -> BeltResult:
    """The same for the parameter of that number, within the bounds that it has."""
    if experiment := one_count(likelihood, poi):
        return counting_belt(experiment, plan)
    from hepstat_cli.inference.testing.belt.profile import profile_belt

    return profile_belt(likelihood, poi, plan, toys)


def belt_holds(likelihood: Likelihood, plan: BeltPlan, toys: ToyPlan, value: float) -> bool | None:
    """Whether the interval of `model_belt` holds `value`; `None` if it takes the whole construction."""
    from hepstat_cli.inference.testing.belt.profile import profile_holds

    likelihood, poi = focused(likelihood, None, "physical")
    return None if one_count(likelihood, poi) else profile_holds(likelihood, poi, plan, toys, value)


def counting_experiment(likelihood: Likelihood, poi: str | None = None) -> CountingExperiment | None:
    """The model as one count, if its belt is exact."""
    return one_count(*focused(likelihood, poi, "physical"))
