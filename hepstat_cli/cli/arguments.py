"""From a command's arguments to its inputs and checked options, through typer.

typer passes every value but a switch's through pydantic, whose import takes longer than most limits, and
has no public way to turn that off. So the values are taken out first, by the same rules, and typer reads
the rest: the switches, the inputs, and whatever is wrong.
"""

from collections.abc import Iterable
from inspect import Parameter, Signature
from typing import Any

import typer

from hepstat_cli.api.options.access import from_texts, values_by_keyword
from hepstat_cli.api.options.declare import Declaration, declarations
from hepstat_cli.cli import HELP_FLAGS
from hepstat_cli.errors import UsageError
from hepstat_cli.syntax.quantities import starts_as_number


def read_arguments(name: str, group: type, words: list[str]) -> tuple[list[str], Any] | None:
    """The inputs and the options of the command `name`, or `None` if the words ask for its help."""
    declared, texts = declarations(group).values(), values_by_keyword(group, words)
    rest = texts.pop("", [])
    # A space keeps typer from taking a measurement such as -1.2+-0.3 for a flag.
    spaced = {f" {word}": word for word in rest if name == "combine" and starts_as_number(word, sources=True)}
    rest = [f" {word}" if f" {word}" in spaced else word for word in rest]
    try:
        inputs, switches = parse_with_typer([each for each in declared if each.kind is bool], rest)
    except UsageError:
        # Knowing every option, typer can say that a value is missing.
        parse_with_typer(declared, rest)
        raise
    if switches.pop("help"):
        return None
    texts |= {keyword: [] for keyword, is_set in switches.items() if is_set}
    return [spaced.get(word, word) for word in inputs], from_texts(group, texts)


def parse_with_typer(declared: Iterable[Declaration], words: list[str]) -> tuple[list[str], dict[str, Any]]:
    """The inputs among the words, and for each keyword a switch's state or the texts given."""

    def collect(context: typer.Context, **values: Any) -> tuple[list[str], dict[str, Any]]:
        return context.args, values

    parameters = [
        Parameter("context", Parameter.KEYWORD_ONLY, annotation=typer.Context),
        _parameter("help", HELP_FLAGS, is_switch=True),
        *(_parameter(each.keyword, each.flags, each.kind is bool) for each in declared),
    ]
    collect.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.command(add_help_option=False, context_settings={"allow_extra_args": True})(collect)
    try:
        found: tuple[list[str], dict[str, Any]] = app(words, "hepstat", standalone_mode=False)
    except typer.TyperException as error:
        raise UsageError(error.format_message()) from None
    return found


def _parameter(keyword: str, flags: Iterable[str], is_switch: bool) -> Parameter:
    kind, default = (bool, False) if is_switch else (list[str] | None, None)
    return Parameter(keyword, Parameter.KEYWORD_ONLY, default=typer.Option(default, *flags), annotation=kind)
