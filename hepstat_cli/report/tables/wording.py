"""Wording that several tables share."""

from hepstat_cli.document.results.limit import LimitResult
from hepstat_cli.document.results.significance import SignificanceResult
from hepstat_cli.document.results.toys import ToyRun
from hepstat_cli.errors import option
from hepstat_cli.report.labels import plain
from hepstat_cli.report.rounding import percent
from hepstat_cli.report.table import Label


def sentence(reason: str | None) -> str:
    """A result's `reason` with a capital and a full stop; empty if there is none."""
    return f"{reason[0].upper()}{reason[1:]}." if reason else ""


def counted(count: int, noun: str) -> str:
    """Such as "1 error" or "2 errors"."""
    return f"{count} {noun}{'s' * (count != 1)}"


def first_reasons(reasons: list[str], most: int) -> list[str]:
    """At most so many reasons, and then a line that says how many are left out."""
    rest = [f"The JSON has the reasons for {len(reasons) - most} more."] if len(reasons) > most else []
    return reasons[:most] + rest


def toy_note(run: ToyRun) -> str:
    """One sentence on the toys behind a limit or a significance."""
    if run.exact:
        return f"Summed exactly over all outcomes; nuisances: {run.nuisances}."
    toys = f"{run.count:,} toys, {run.failed:,} failed"
    return f"{toys}; nuisances: {run.nuisances}. Errors are from Monte Carlo."


def limit_title(result: LimitResult, derived: str | None = None) -> str:
    """What the numbers of a limit result are: limits on the POI or a `derived` quantity, or p-values."""
    rule = {"cls": "CLs", "clsb": "CLs+b"}.get(result.rule, result.rule)
    if result.cls:
        return f"{rule} at {result.poi} = {result.cls.at:g}"
    level = " credibility" if result.method == "bayes" else f" CL, by {rule}"
    side = result.derived[derived].side if result.derived and derived else "upper"
    name = plain(Label(derived)) if derived else result.poi
    return f"{side.capitalize()} limits on {name} at {percent(result.cl)}{level}"


def nominal_signal(result: SignificanceResult) -> str:
    """The signal of the expected significance."""
    return f"{result.poi} = {result.expected_at or 1:.12g}" + " event" * (
        result.poi_counts_events and not result.expected_at
    )


def signal_advice(result: SignificanceResult) -> str | None:
    """How to choose that signal, if nobody has."""
    is_open = result.poi and not result.has_nominal_signal
    return f"{option('at')} sets the value of {result.poi} for an expected Z." if is_open else None
