"""Running a command on checked options, from a shell or from Python, and its step in the provenance."""

import re
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from hepstat_cli import __version__
from hepstat_cli.api.options.access import find_values, values_by_keyword
from hepstat_cli.api.options.declare import declarations
from hepstat_cli.api.registry import COMMANDS, CommandOutput, Inputs, load
from hepstat_cli.api.writing import CONSOLE, check_output, protect_inputs
from hepstat_cli.document import Document, InputDigest, Step
from hepstat_cli.errors import SOME_POINTS_FAILED, NoResultError
from hepstat_cli.journal import Caveat, Journal, keeping
from hepstat_cli.readers.files import without_secrets
from hepstat_cli.spec.grid import SignalGrid
from hepstat_cli.syntax.quantities import NUMBER, starts_as_number


def execute(
    name: str, inputs: Inputs, options: Any, arguments: list[str], files: Sequence[tuple[str, str]] = ()
) -> tuple[CommandOutput, list[Caveat]]:
    """What the command made, and its warnings. `arguments` is the command line for the provenance.

    `files` has the name and digest of each file that those came from, which the output must not replace.
    """
    if name not in ("plot", "sweights"):
        check_output(options)
    with keeping(CONSOLE.get().remark) as notes:
        notes.earlier_inputs += files
        if options.get("table") is not None:
            from hepstat_cli.api.picking import check_table

            check_table(name, options)
        try:
            made = load(name).run(inputs, options)
        except OverflowError:
            raise NoResultError("a number overflowed", "give the input in other units") from None
        product = made if isinstance(made, CommandOutput) else CommandOutput(made)
        protect_inputs(options, has_content=product.content is not None)
    if product.document is None or product.is_unchanged:
        return product, notes.caveats
    document = stamped(product.document, arguments, notes)
    if options.keys() & {"asimov", "blind", "blind_above"}:
        document = replace(document, provenance=tuple(map(blinded, document.provenance)))
    key = name.replace("-", "_")
    failed = {point.name: point.failed[key] for point in document.points if key in point.failed}
    if failed and document.model and isinstance(grid := document.spec, SignalGrid) and grid.of_cuts:
        # A scan of a cut is meant to reach those that leave too few events.
        unjudged = {point.name for point in grid.points if point.fault}
        failed = {each: reason for each, reason in failed.items() if each not in unjudged}
    if failed:
        fault = f"{len(failed)} of {len(document.points)} points failed{_why(failed)}"
        product = replace(product, status=SOME_POINTS_FAILED, fault=fault)
    return replace(product, document=document), notes.caveats


def _why(failed: dict[str, str]) -> str:
    """The commonest reason, given each point's. Two that differ only in the point or in numbers are one."""
    alike: dict[str, list[str]] = {}
    for point, reason in failed.items():
        alike.setdefault(re.sub(NUMBER, "", reason.replace(point, "")), []).append(point)
    first, *others = max(alike.values(), key=len)
    if len(alike) > 1:
        commonest = f"{len(others) + 1} as at {first}: {failed[first]}"
        return f", for {len(alike)} reasons that 'failed' lists; {commonest}"
    return f", {'all as ' * bool(others)}at {first}: {failed[first]}"


def stamped(document: Document, arguments: list[str], notes: Journal) -> Document:
    """The document with a command's step and warnings."""
    inputs = [InputDigest(name, digest()) for name, digest in notes.inputs.items()]
    step = Step(__version__, [without_secrets(printable(each)) for each in arguments], notes.seed, inputs)
    warnings = _warnings(document, arguments[0].replace("-", "_"), notes)
    return replace(document, warnings=warnings, provenance=(*document.provenance, step))


def _warnings(document: Document, command: str, notes: Journal) -> tuple[Caveat, ...]:
    """The command's own warnings, after the earlier ones whose model or result the document still has."""
    present = document.result_keys
    own = [key for key in (command, f"points.{command}") if key in present][:1]
    if document.model is None or not own:
        return tuple(dict.fromkeys([*document.warnings, *notes.caveats]))
    about_model = [*document.model_warnings, *notes.caveats[: notes.about_model]]
    # A warning that several results share is listed once.
    owners: dict[Caveat, list[str]] = {}
    for old in document.warnings:
        if still := [key for key in document.results_of(old) if key in present and key not in own]:
            owners[replace(old, results=())] = still
    for new in notes.caveats:
        owners[new] = owners.get(new, []) + own
    about_results = [replace(each, results=tuple(owners[each])) for each in owners if each not in about_model]
    return (*dict.fromkeys(about_model), *about_results)


def values_in(document: Document, keyword: str) -> list[str]:
    """The values that an option had in the document's steps, oldest first."""
    found = (values_by_keyword(_options_of(step), step.arguments) for step in document.provenance)
    return [value for values in found for value in values.get(keyword, ())]


def blinded(step: Step) -> Step:
    """The step without the observed counts in its options. The names of files and columns stay."""
    group, words = _options_of(step), list(step.arguments)
    for keyword, place, value in find_values(group, step.arguments):
        if keyword and declarations(group)[keyword].option.holds_counts and _is_numeric(value):
            words[place] = words[place].removesuffix(value) + "(blinded)"
    return replace(step, arguments=words)


def without_destination(step: Step) -> Step:
    """The step without the options that only say where its output went, and in which format."""
    dropped = set[int]()
    for keyword, place, value in find_values(_options_of(step), step.arguments):
        if keyword in ("output", "format"):
            dropped |= {place, place - (step.arguments[place] == value)}
    return replace(step, arguments=[word for n, word in enumerate(step.arguments) if n not in dropped])


def printable(text: str) -> str:
    """With control characters as Python writes them, so that the text stays on one line."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _options_of(step: Step) -> type:
    # `model` has every option that reads data, so it serves for a command of another version.
    return load(next((name for name in step.arguments[:1] if name in COMMANDS), "model")).options


def _is_numeric(text: str) -> bool:
    """Whether `text` is numbers alone, but for brackets, underscores and space that `printable` escaped."""
    return starts_as_number(re.sub(r"[][_]|\\([tnr]|x..|u....)", "", text))
