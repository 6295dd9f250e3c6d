"""The options that mask and blind regions."""

from msgspec.structs import replace

from hepstat_cli import journal
from hepstat_cli.api.inputs.options import MaskOptions
from hepstat_cli.api.options.access import given, parsed, texts
from hepstat_cli.document import Document
from hepstat_cli.editing.regions import blinded, blinded_above, with_masks, without_masks
from hepstat_cli.errors import UsageError, in_option, located
from hepstat_cli.syntax.quantities import parse_number


def with_regions(document: Document, options: MaskOptions) -> Document:
    """The document with masks lifted, then set, and then without its blinded data."""
    spec = document.spec
    for keyword, edit in (("unmask", without_masks), ("mask", with_masks), ("blind", blinded)):
        with in_option(keyword):
            spec = edit(spec, texts(options, keyword))
    if (ratio := parsed(options, "blind_above", parse_ratio)) is not None:
        with in_option("blind_above"), located(document.origin):
            spec = blinded_above(spec, ratio)
    document = document.with_spec(spec)
    return without_telling_warnings(document) if given(options, ("blind", "blind_above")) else document


def without_telling_warnings(document: Document) -> Document:
    """Without the warnings, its own and this command's so far, that may tell of hidden data."""
    notes = journal.current()
    notes.caveats[:] = [each for each in notes.caveats if not each.of_data]
    notes.about_model = len(notes.caveats)
    return replace(document, warnings=tuple(each for each in document.warnings if not each.of_data))


def parse_ratio(text: str) -> float:
    """A ratio such as 0.1 or 10%."""
    ratio = parse_number(text.strip().removesuffix("%")) / (100 if "%" in text else 1)
    if ratio < 0:
        raise UsageError(f"{text!r} is negative")
    return ratio
