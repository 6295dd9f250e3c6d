"""The option that gives a limit or an interval in the user's own quantity."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, TypedDict

from msgspec.structs import replace

from hepstat_cli.api.options.access import given, parsed_by_name
from hepstat_cli.api.options.declare import Option, Texts, section
from hepstat_cli.document import Document, Results
from hepstat_cli.document.results import result_type
from hepstat_cli.errors import located
from hepstat_cli.spec.grid import SignalGrid


@section("Output")
class DeriveOptions(TypedDict, total=False):
    derive: Annotated[Texts, Option("Give it also for a monotonic formula of the POI.", "NAME=FORMULA")]


def conversion(
    options: Mapping[str, Any], name: str, model: Document | None
) -> Callable[[Document], Document]:
    """What adds the formulas to the result `name`. Names that the `model` lacks are refused at once."""
    if not given(options, "derive"):
        return lambda document: document
    from hepstat_cli.inference.testing.converted import converted_belt, converted_limit, require_known
    from hepstat_cli.syntax.formula import parse_named_formula

    formulas = parsed_by_name(options, "derive", parse_named_formula)
    if model and not (options["scan"] or model.points or isinstance(model.spec, SignalGrid)):
        names = dict.fromkeys(model.spec.config.pois)
        for own, formula in formulas.items():
            require_known(own, formula, names)
            names[own] = None
    convert: Callable[..., Any] = converted_limit if name == "limit" else converted_belt

    def with_formulas(results: Results, values: Mapping[str, float | str]) -> Results:
        known = {key: value for key, value in values.items() if not isinstance(value, str)}
        result = results.get(result_type(name))
        return results if result is None else results.adding(convert(result, formulas, known))

    def converted(document: Document) -> Document:
        if name in document.results.stored:
            return replace(document, results=with_formulas(document.results, {}))
        points = []
        for point in document.points:
            with located(point.name):
                points.append(replace(point, results=with_formulas(point.results, point.values)))
        return replace(document, points=tuple(points))

    return converted
