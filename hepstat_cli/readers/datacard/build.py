"""From a datacard to a workspace."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING

import numpy as np

from hepstat_cli import journal
from hepstat_cli.errors import InputError, listed, located, option
from hepstat_cli.readers.datacard.card import DATA, Card, CardColumn, Effect, Expression, Nuisance
from hepstat_cli.readers.datacard.parameters import Strengths, card_config, starting_values
from hepstat_cli.readers.datacard.parse import parse_card
from hepstat_cli.readers.datacard.processes import Process, lifting_starts, read_process, with_mc_stats
from hepstat_cli.readers.datacard.shapes import Shapes
from hepstat_cli.readers.datacard.words import line_fault
from hepstat_cli.readers.files import InputFile
from hepstat_cli.readers.histogram import Histogram, axis_titles, warn_of_flow
from hepstat_cli.spec.config import FormulaConstraint
from hepstat_cli.spec.conventions import with_unread
from hepstat_cli.spec.model import ModelSpec
from hepstat_cli.spec.workspace import Channel, Measurement, Observation, Workspace, names_in
from hepstat_cli.syntax.formula import quoted
from hepstat_cli.syntax.regions import whole_channels

if TYPE_CHECKING:
    from hepstat_cli.readers.datacard.parametric import RooFitParts


def read_datacard(
    file: InputFile,
    mass: float | None = None,
    keywords: Mapping[str, str] | None = None,
    strengths: Strengths | None = None,
    needs_data: bool = True,
    blinded: Sequence[str] = (),
    formulas: Mapping[str, str] | None = None,
) -> ModelSpec:
    """The model in a datacard. `keywords` fill patterns such as $WORD in the names of its shapes.

    Unless it `needs_data`, a card that lacks some has none. Those of `blinded` channels are not read, unless
    there are pdfs. `formulas` are the user's, for RooFit classes.
    """
    with located(file.name), np.errstate(all="ignore"), ExitStack() as guards:
        card = parse_card(file.text())
        shapes = Shapes(card, file, mass, keywords or {})
        assigned = (strengths or Strengths()).assign(card)
        pois, roofit = list(dict.fromkeys(assigned.values())), None
        if card.uses_workspaces:
            from hepstat_cli.readers.datacard.parametric import RooFitParts
            from hepstat_cli.readers.roofit.model import well_formed

            guards.enter_context(well_formed())
            roofit = RooFitParts(card, shapes, pois, mass, formulas or {})
        processes = _processes(card, shapes, assigned, roofit)
        unread = set() if shapes.parametric else whole_channels(blinded, card.channels)
        observations = _observations(card, shapes, needs_data, unread)
        warn_of_flow(shapes.nominals, shapes.data)
        sums = {name: processes.pop(name) for name in card.channels if name in shapes.parametric}
        modifiers = (m for found in processes.values() for each in found for m in each.sample.modifiers)
        used = {name for each in modifiers for name in names_in(each)}
        used |= roofit.finish(sums, bool(observations)) if roofit else set()
        config = card_config(card, used, pois, mass)
        starts = starting_values(config)
        if undefined := [name for name, value in starts.items() if not math.isfinite(value)]:
            raise InputError(
                f"the formula of {undefined[0]!r} is not finite at its arguments' starting values"
            )
        # autoMCStats counts events where Combine starts.
        starts |= {each.name: each.count + 1.0 for each in card.nuisances if each.kind == "gmN"}
        channels = [_channel(card, name, own, starts, shapes.first(name)) for name, own in processes.items()]
    observations = [each for each in observations if each.name in processes]
    for channel, observation in zip(
        [c for c in channels if c.name not in unread], observations, strict=False
    ):
        config = config.updated(*lifting_starts(channel, observation.data, card.signals))
    config = config.constrained(*(FormulaConstraint(quoted(name)) for name in card.penalties))
    found = {name: [each.histogram for each in own if each.histogram] for name, own in processes.items()}
    config = config.presented(axis_titles(found))
    workspace = with_unread(Workspace(channels, observations, [Measurement("datacard", config)]), unread)
    return roofit.joined_to(workspace) if roofit else workspace


def _processes(
    card: Card, shapes: Shapes, strengths: dict[CardColumn, str], roofit: "RooFitParts | None"
) -> dict[str, list[Process]]:
    """Each channel's processes. A factor that one has twice joins the card's definitions as a power."""
    effects: dict[CardColumn, list[tuple[Nuisance, Effect]]] = {column: [] for column in card.rates}
    for nuisance in card.nuisances:
        for column, effect in nuisance.effects.items():
            effects[column].append((nuisance, effect))
    processes: dict[str, list[Process]] = {name: [] for name in card.channels}
    for column in card.rates:
        factors = []
        strength = [strengths[column]] if column in strengths else []
        for name, count in Counter(strength + card.factors.get(column, [])).items():
            factors.append(name if count == 1 else f"{name}^{count}")
            if count > 1:
                card.definitions[factors[-1]] = Expression(card.lines["rate"], f"@0**{count}", [name])
                journal.warn("repeated-factor", f"{name} multiplies a process {count} times, as in Combine")
        own = roofit.rate_effects(column, effects[column]) if roofit else effects[column]
        if process := read_process(card, column, own, factors, shapes):
            processes[column[0]].append(roofit.completed(column[0], process) if roofit else process)
    for name, found in processes.items():
        if not found:
            raise line_fault(card.lines["rate"], f"channel {name!r}: every process has a rate of zero")
    return processes


def _observations(card: Card, shapes: Shapes, needs_data: bool, unread: set[str]) -> list[Observation]:
    """The data of every channel, or of none. A counting channel with the observation -1 is blind."""
    counts = {name: count for name, count in (card.observed or {}).items() if name not in unread}
    if needs_data and shapes.parametric and not counts:
        advice = f"add one, or {option('asimov', 0)} for expected results"
        raise InputError("a card with pdfs needs an 'observation' line", advice)
    blind = [name for name, count in counts.items() if count == -1 and not shapes.has((name, DATA))]
    if not blind:
        return [_observation(card, shapes, name, count) for name, count in counts.items()]
    if needs_data and (len(blind) < len(counts) or any(shapes.source((name, DATA)) for name in blind)):
        cause = f"the observation is -1, and there is no histogram {DATA}, in {listed(blind)}"
        advice = (
            f"give the data, or for expected results add {option('blind', blind[0])} or {option('asimov', 0)}"
        )
        raise line_fault(card.lines["observation"], cause, advice)
    return []


def _observation(card: Card, shapes: Shapes, channel: str, count: float) -> Observation:
    """Of a parametric channel, only the total."""
    stored = shapes.stored((channel, DATA)) if channel in shapes.parametric else None
    histogram = (
        Histogram("", [stored.dataset.total])
        if stored and stored.dataset
        else shapes.nominal((channel, DATA))
    )
    with located(f"line {card.lines['observation']}: channel {channel!r}"):
        if histogram is None:
            if count < 0:
                raise InputError(f"the observation is {count:g}", "-1 marks a blind card")
            return Observation(channel, [count])
        total = sum(histogram.values)
        if count != -1 and abs(total - count) > (0.005 * count if count else 0.01):
            raise InputError(
                f"the observation is {count:g}, but {DATA} sums to {total:g}", "-1 takes the histogram's"
            )
    return Observation(channel, histogram.values)


def _channel(
    card: Card, name: str, processes: list[Process], starts: dict[str, float], first: Histogram | None
) -> Channel:
    samples = [process.sample for process in processes]
    histograms = [process.histogram for process in processes if process.histogram]
    if len({len(sample.data) for sample in samples}) > 1:
        raise InputError(f"channel {name!r} has both FAKE shapes, of one bin, and histograms of more")
    if name in card.mc_stats and len(histograms) == len(samples):
        samples = with_mc_stats(card, name, processes, starts)
    elif name in card.mc_stats:
        journal.warn("no-mc-errors", f"autoMCStats does nothing in channel {name!r}, which lacks histograms")
    like = next(iter(histograms), first if len(samples[0].data) > 1 else None)
    axis = (like.edges, like.bin_labels()) if like else (None, None)
    return Channel(name, samples, *axis)
