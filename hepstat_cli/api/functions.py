"""The public functions. A keyword is an option without its dashes, as the help of each command lists them."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar, Unpack

from msgspec.structs import replace

from hepstat_cli import journal
from hepstat_cli.api.combining.inputs import CombineOptions
from hepstat_cli.api.commands.belt import BeltOptions
from hepstat_cli.api.commands.check import CheckOptions
from hepstat_cli.api.commands.compare import CompareOptions
from hepstat_cli.api.commands.efficiency import EfficiencyOptions
from hepstat_cli.api.commands.fit import FitOptions
from hepstat_cli.api.commands.lee import LeeOptions
from hepstat_cli.api.commands.limit import LimitOptions
from hepstat_cli.api.commands.model import ModelOptions
from hepstat_cli.api.commands.plot import PlotOptions
from hepstat_cli.api.commands.profile import ProfileOptions
from hepstat_cli.api.commands.propagate import PropagateOptions
from hepstat_cli.api.commands.significance import SignificanceOptions
from hepstat_cli.api.commands.spurious import SpuriousOptions
from hepstat_cli.api.commands.sweights import SweightsOptions
from hepstat_cli.api.commands.syst_table import SystTableOptions
from hepstat_cli.api.commands.toys import ToysOptions
from hepstat_cli.api.delivery import deliver
from hepstat_cli.api.inputs.source import MemoryInput
from hepstat_cli.api.options.access import as_text, from_keywords
from hepstat_cli.api.registry import CommandOutput, Inputs, load
from hepstat_cli.api.running import execute
from hepstat_cli.api.writing import output_file
from hepstat_cli.document import Document
from hepstat_cli.document.results import Record, result_name
from hepstat_cli.document.results.belt import BeltResult
from hepstat_cli.document.results.check import CheckResult
from hepstat_cli.document.results.combine import CombineResult
from hepstat_cli.document.results.compare import CompareResult
from hepstat_cli.document.results.efficiency import EfficiencyResult
from hepstat_cli.document.results.fit import FitResult
from hepstat_cli.document.results.lee import LeeResult
from hepstat_cli.document.results.limit import LimitResult
from hepstat_cli.document.results.profile import ProfileResult
from hepstat_cli.document.results.propagate import PropagateResult
from hepstat_cli.document.results.significance import SignificanceResult
from hepstat_cli.document.results.spurious import SpuriousResult
from hepstat_cli.document.results.syst_table import SystTableResult
from hepstat_cli.document.results.toys import ToysResult
from hepstat_cli.errors import AS_KEYWORDS, HepstatError, InputError, NoResultError, UsageError
from hepstat_cli.journal import HepstatWarning
from hepstat_cli.readers.files import MAY_READ_STDIN

__all__ = [
    "BeltResult",
    "CheckResult",
    "CombineResult",
    "CompareResult",
    "Document",
    "EfficiencyResult",
    "FitResult",
    "HepstatError",
    "HepstatWarning",
    "InputError",
    "LeeResult",
    "LimitResult",
    "NoResultError",
    "ProfileResult",
    "PropagateResult",
    "SignificanceResult",
    "SpuriousResult",
    "SystTableResult",
    "ToysResult",
    "UsageError",
    "belt",
    "check",
    "combine",
    "compare",
    "efficiency",
    "fit",
    "lee",
    "limit",
    "model",
    "output",
    "plot",
    "profile",
    "propagate",
    "run",
    "significance",
    "spurious",
    "sweights",
    "syst_table",
    "toys",
]  # fmt: skip

# What a command line would give, a document, or a workspace or templates as a dict of lists or arrays.
Input = str | os.PathLike[str] | Document | Mapping[str, Any]
R = TypeVar("R", bound=Record)


def output(command: str, /, *inputs: Input, **options: object) -> bytes:
    """What any command would write to a pipe: JSON, or with `format` a table or a picture."""
    with _called(command, inputs, options) as (product, checked):
        return deliver(product, command, checked)


def run(command: str, /, *inputs: Input, **options: object) -> Document:
    """The document of any command: to pass to the next, or to read signal `points` from."""
    with _called(command, inputs, options) as (product, checked):
        is_returned = output_file(checked) is None
        if product.document is None or (
            is_returned and (checked["format"] not in (None, "json") or "table" in checked)
        ):
            raise UsageError(f"with these options {command} returns no document", "use api.output")
        if not is_returned:
            deliver(product, command, checked)
    kept = None if checked["no_model"] else product.document.model
    return replace(product.document, model=kept, origin=command)


def model(*inputs: Input, **options: Unpack[ModelOptions]) -> Document:
    """Read, build or edit a model once, for the other functions."""
    return run("model", *inputs, **options)


def fit(*inputs: Input, **options: Unpack[FitOptions]) -> FitResult:
    """Values, errors, correlations, yields and the goodness of fit."""
    return _result(FitResult, inputs, options)


def profile(*inputs: Input, **options: Unpack[ProfileOptions]) -> ProfileResult:
    """A likelihood scan, with intervals or contours."""
    return _result(ProfileResult, inputs, options)


def limit(*inputs: Input, **options: Unpack[LimitOptions]) -> LimitResult:
    """The observed and expected upper limits."""
    return _result(LimitResult, inputs, options)


def significance(*inputs: Input, **options: Unpack[SignificanceOptions]) -> SignificanceResult:
    """The observed and expected significance."""
    return _result(SignificanceResult, inputs, options)


def belt(*inputs: Input, **options: Unpack[BeltOptions]) -> BeltResult:
    """A Neyman interval, or for two parameters of interest a `region`."""
    return _result(BeltResult, inputs, options)


def efficiency(*inputs: Input, **options: Unpack[EfficiencyOptions]) -> EfficiencyResult:
    """Efficiencies bin by bin, with their intervals."""
    return _result(EfficiencyResult, inputs, options)


def combine(*inputs: Input, **options: Unpack[CombineOptions]) -> CombineResult:
    """An average of measurements. For a joint model, use `run("combine", …)`."""
    return _result(CombineResult, inputs, options)


def propagate(*inputs: Input, **options: Unpack[PropagateOptions]) -> PropagateResult:
    """Formulas of measurements, with their errors and correlation."""
    return _result(PropagateResult, inputs, options)


def syst_table(*inputs: Input, **options: Unpack[SystTableOptions]) -> SystTableResult:
    """A table of systematic errors."""
    return _result(SystTableResult, inputs, options)


def lee(*inputs: Input, **options: Unpack[LeeOptions]) -> LeeResult:
    """The global significance of a scan from `run("significance", …)`, or of a local significance."""
    return _result(LeeResult, inputs, options)


def check(*inputs: Input, **options: Unpack[CheckOptions]) -> CheckResult:
    """The faults found in a model. They raise nothing."""
    return _result(CheckResult, inputs, options)


def toys(*inputs: Input, **options: Unpack[ToysOptions]) -> ToysResult:
    """Bias, pulls and coverage from pseudo-experiments."""
    return _result(ToysResult, inputs, options)


def compare(first: Input, second: Input, /, **options: Unpack[CompareOptions]) -> CompareResult:
    """Tests between two models of the same data."""
    return _result(CompareResult, (first, second), options)


def spurious(*inputs: Input, **options: Unpack[SpuriousOptions]) -> SpuriousResult:
    """The signal that a background function fakes. `run` also gives the model that carries it."""
    return _result(SpuriousResult, inputs, options)


def plot(*inputs: Input, **options: Unpack[PlotOptions]) -> bytes:
    """A picture of the documents' results, in the `format` asked for or implied by `output`."""
    with _called("plot", inputs, options) as (product, checked):
        deliver(product, "plot", checked)
    return product.content or b""


def sweights(*inputs: Input, **options: Unpack[SweightsOptions]) -> bytes:
    """The events with their sWeights: as CSV, or as ROOT if `output` is such a file."""
    with _called("sweights", inputs, options) as (product, checked):
        deliver(product, "sweights", checked)
    return product.content or b""


def _result(kind: type[R], inputs: tuple[Input, ...], options: Mapping[str, object]) -> R:
    name = result_name(kind)
    command = name.replace("_", "-")
    document = run(command, *inputs, **options)
    if document.points and name not in document.results.stored:
        raise UsageError("there is a result for each of many points", f"read api.run({command!r}, …).points")
    return document.result(kind)


@contextmanager
def _called(
    command: str, inputs: tuple[Input, ...], keywords: Mapping[str, object]
) -> Iterator[tuple[CommandOutput, Any]]:
    """A command's product and checked options. Inside, messages name keywords, and stdin is not read."""
    keywords_token, stdin_token = AS_KEYWORDS.set(True), MAY_READ_STDIN.set(False)
    try:
        options, words = from_keywords(load(command).options, keywords)
        named: Inputs = [
            MemoryInput(f"input{number}", each) if isinstance(each, Document | Mapping) else as_text(each)
            for number, each in enumerate(inputs, 1)
        ]
        names = [each if isinstance(each, str) else each.name for each in named]
        product, caveats = execute(command, named, options, [command, *names, *words])
        yield product, options
    finally:
        AS_KEYWORDS.reset(keywords_token)
        MAY_READ_STDIN.reset(stdin_token)
    journal.repeat(caveats)
