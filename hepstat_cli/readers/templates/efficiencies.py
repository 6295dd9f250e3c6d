"""An efficiency for each bin, from columns or histograms of the trials and of those that passed."""

from collections.abc import Sequence
from contextlib import suppress

from hepstat_cli.errors import InputError, UsageError, listed, option
from hepstat_cli.readers.files import InputFile
from hepstat_cli.readers.histogram import Histogram, total, warn_of_flow
from hepstat_cli.readers.templates.choice import Entry
from hepstat_cli.readers.templates.references import Reference, names_file
from hepstat_cli.readers.templates.sources import BinnedSource
from hepstat_cli.spec.config import Config, Settings
from hepstat_cli.spec.conventions import EFFICIENCY, ONLY_CHANNEL, PROBABILITY, assemble
from hepstat_cli.spec.workspace import Channel, NormFactor, Observation, Sample, ShapeFactor, Workspace

PASSED = ("passed", "pass", "npass", "n_pass", "n_passed", "successes")
TRIALS = ("trials", "total", "all", "ntotal", "n_total", "n_trials")
FAILED = ("failed", "fail", "nfail", "n_fail", "n_failed", "failures")


def holds_trials(file: InputFile) -> bool:
    """Whether a table has the usual names for those that passed, and for all or for those that failed."""
    entries = BinnedSource().entries(file)
    return bool(_called(entries, PASSED) and _called(entries, TRIALS + FAILED))


def read_efficiencies(file: InputFile | None, passed: str | None, trials: str | None) -> Workspace:
    """`passed` and `trials` are names in the file, or FILE:OBJECT. By default they have their usual names."""
    entries = BinnedSource().entries(file) if file else []
    counts_failures = not trials and not _called(entries, TRIALS) and bool(_called(entries, FAILED))
    tops = _chosen(entries, passed, PASSED, "data")
    bottoms = _chosen(entries, trials, FAILED if counts_failures else TRIALS, "trials")
    if lone := tops.keys() ^ bottoms.keys():
        raise InputError(f"channel {min(lone)!r} needs both the trials and those that passed")
    channels, observations, settings, read = [], [], list[Settings](), []
    for key, entry in tops.items():
        bottom = _counts(bottoms[key])
        top = _counts(entry).aligned_with(bottom)
        every = total([top.values, bottom.values]) if counts_failures else bottom.values
        for number, (count, most) in enumerate(zip(top.values, every, strict=True)):
            if count > most:
                raise top.fault(number, f"{count:g} passed, of only {most:g} trials")
        name, parameter = key or ONLY_CHANNEL, f"{EFFICIENCY}_{key}" if len(tops) > 1 else EFFICIENCY
        factor = ShapeFactor(parameter) if len(every) > 1 else NormFactor(parameter)
        others = [each for each in entries if each.channel == key and each not in (entry, bottoms[key])]
        labels = bottom.bin_labels() or (None if bottom.edges else _positions(others))
        channels.append(Channel(name, [Sample("signal", every, [factor])], bottom.edges, labels, every))
        observations.append(Observation(name, top.values))
        settings.append(Settings(parameter, [0.5] * len(every), [PROBABILITY] * len(every), firm=True))
        settings += [Settings(f"{parameter}[{n}]", fixed=True) for n, most in enumerate(every) if not most]
        read += [top, bottom]
    warn_of_flow((), read)
    poi = EFFICIENCY if sum(channel.bins for channel in channels) == 1 else ""
    return assemble(channels, observations, []).with_config(Config(poi, settings))


def _called(entries: Sequence[Entry], names: Sequence[str]) -> list[Entry]:
    return [entry for entry in entries if any(map(entry.is_exactly, names))]


def _chosen(entries: list[Entry], text: str | None, usual: Sequence[str], keyword: str) -> dict[str, Entry]:
    """By channel, the one entry that an option names."""
    if text and names_file(text):
        reference = Reference.parse(text)
        entries = [entry for file in reference.files() for entry in BinnedSource().entries(file)]
        found = entries if len(entries) == 1 else _called(entries, [reference.object or ""])
    else:
        found = _called(entries, [text] if text else usual)
    if not found or len({entry.channel for entry in found}) < len(found):
        cause = f"{'several are' if found else 'nothing is'} called {text or listed(usual)}"
        there = listed(dict.fromkeys(entry.path for entry in entries))
        raise UsageError(cause, f"give {option(keyword)} one of {there}")
    return {entry.channel if len(found) > 1 else "": entry for entry in found}


def _counts(entry: Entry) -> Histogram:
    """The contents, which must be numbers of events without weights."""
    histogram = entry.read()
    histogram.refuse_negative("a count")
    histogram.refuse_huge()
    for number, value in enumerate(histogram.values):
        variance = histogram.variances[number] if histogram.variances else value
        if not float(value).is_integer() or abs(variance - value) > 1e-6 * value:
            raise histogram.fault(number, "a binomial needs whole counts, of events without weights")
    return histogram


def _positions(others: list[Entry]) -> list[str] | None:
    """One more column of numbers says where the bins are."""
    with suppress(InputError):
        if len(others) == 1 and others[0].noun == "column":
            return [f"{value:g}" for value in others[0].load(others[0].name).values]
    return None
