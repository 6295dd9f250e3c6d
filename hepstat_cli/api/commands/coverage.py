"""The method whose coverage `toys` measures, as a function from a model to an interval."""

import shlex
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, TypedDict

from hepstat_cli.api.commands.belt import BeltMethodOptions, belt_task, belt_test
from hepstat_cli.api.commands.limit import LimitMethodOptions, limit_task
from hepstat_cli.api.commands.profile import ProfileMethodOptions, profile_method
from hepstat_cli.api.options.access import from_keywords, from_texts, values_by_keyword
from hepstat_cli.api.options.declare import confidence_level, declarations
from hepstat_cli.api.options.sampling import toy_plan
from hepstat_cli.errors import UsageError, listed, option

if TYPE_CHECKING:
    from hepstat_cli.inference.studies.coverage import IntervalMethod


class IntervalOptions(TypedDict, total=False):
    cl: Annotated[float | None, confidence_level()]


class ProfileIntervalOptions(IntervalOptions, ProfileMethodOptions):
    """The options of `profile` that bear on one interval."""


class CoveredCommand(TypedDict, total=False):
    """One command, with the options of its method."""

    limit: LimitMethodOptions
    belt: BeltMethodOptions
    profile: ProfileIntervalOptions
    fit: IntervalOptions


_GROUPS = CoveredCommand.__annotations__


def coverage_text(coverage: str | CoveredCommand) -> str:
    """The command as a shell would give it."""
    return shlex.join(_checked(coverage)[1])


def covered_method(coverage: str | CoveredCommand) -> "IntervalMethod":
    """The method that the command would run."""
    from hepstat_cli.inference.fit.calibration import Calibration
    from hepstat_cli.inference.studies import coverage as intervals
    from hepstat_cli.inference.studies.quick_coverage import ValueTest

    options, words = _checked(coverage)
    cl, test = options["cl"] or intervals.ONE_SIGMA, None
    if words[0] == "belt":
        ends = partial(intervals.of_belt, belt_task(options, ends_only=True))
        test = ValueTest(belt_test(options), toy_plan(options))
    elif words[0] == "profile":
        ends = partial(intervals.of_profile, cl, Calibration(profile_method(options), toy_plan(options)))
    elif words[0] == "fit":
        ends = partial(intervals.of_profile, cl, None)
    elif options["at"] is None:
        ends = partial(intervals.of_limit, task := limit_task(options, bands=False))
        if options["method"] in ("auto", "toys"):
            test = ValueTest(partial(intervals.limit_holds, task, cl), toy_plan(options), cl > 0.5)
    else:
        raise UsageError(f"{option('at')} gives no limit")
    return intervals.IntervalMethod(shlex.join(words), cl, ends, test)


def _checked(coverage: object) -> tuple[Any, list[str]]:
    """The options, and the command line that they stand for."""
    if isinstance(coverage, str):
        return _from_text(coverage)
    match list(coverage.items()) if isinstance(coverage, Mapping) else None:
        case [(name, Mapping() as keywords)] if name in _GROUPS:
            options, words = from_keywords(_GROUPS[name], keywords)
            return options, [name, *words]
    raise UsageError(f"give one of {listed(_GROUPS)} with its options, as in {{'limit': {{'cl': 0.9}}}}")


def _from_text(text: str) -> tuple[Any, list[str]]:
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise UsageError(f"{str(error).lower()} in {text!r}") from None
    name, *words = words[words[:1] == ["hepstat"] :] or [""]
    if name not in _GROUPS:
        raise UsageError(f"{text!r} does not begin with one of {listed(_GROUPS)}")
    texts = values_by_keyword(group := _GROUPS[name], words)
    switches = {each.flags[0]: each.keyword for each in declarations(group).values() if each.kind is bool}
    for word in texts.pop("", []):
        if word not in switches:
            raise UsageError(f"{name} takes only the options of its method, with their values, not {word}")
        texts[switches[word]] = []
    return from_texts(group, texts), [name, *words]
