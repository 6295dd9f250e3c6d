"""Templates from CSV columns, JSON lists and ROOT histograms."""

from hepstat_cli.api.inputs.options import OF_TEMPLATES, ReadingOptions, allow_only, ignored, sample_texts
from hepstat_cli.api.options.access import given, texts
from hepstat_cli.errors import UsageError, option
from hepstat_cli.readers.files import InputFile, open_input
from hepstat_cli.readers.templates.build import Templates, build_workspace, load
from hepstat_cli.readers.templates.choice import Choice, TemplatePart
from hepstat_cli.readers.templates.doubts import TemplateRules
from hepstat_cli.readers.templates.sources import BinnedSource, gather
from hepstat_cli.spec.workspace import Workspace
from hepstat_cli.syntax.names import matches


def read_histograms(file: InputFile | None, options: ReadingOptions) -> Workspace:
    """The templates in `file`, and in the files that the data and the samples name."""
    allow_only(options, OF_TEMPLATES, "to templates")
    return template_model(file, options, BinnedSource(texts(options, "correlated_error")))


def template_rules(options: ReadingOptions) -> TemplateRules:
    """What the options say about templates. Data that Asimov data replace may be weighted."""
    weighted = options["weighted_data"] or options["asimov"] is not None
    mc_stat, blind = not options["no_mc_stat"], texts(options, "blind")
    return TemplateRules(mc_stat, options["variations"], weighted, options["no_totals"], blind)


def template_model(file: InputFile | None, options: ReadingOptions, source: BinnedSource) -> Workspace:
    """The model of the templates that `source` finds."""
    return workspace_of(
        finished_templates(chosen_parts(file, options, source), options, source), file, options
    )


def chosen_parts(file: InputFile | None, options: ReadingOptions, source: BinnedSource) -> list[TemplatePart]:
    """What has a role, not yet read."""
    if len(matrices := given(options, ("background_covariance", "background_correlation"))) > 1:
        raise UsageError(f"give {' or '.join(map(option, matrices))}, not both")
    return gather(file, Choice(*sample_texts(options), ignored(options)), source)


def finished_templates(
    parts: list[TemplatePart], options: ReadingOptions, source: BinnedSource
) -> list[Templates]:
    """The data and the samples, as they enter the model."""
    found = load(parts, template_rules(options))
    for pattern in texts(options, "correlated_error"):
        # A systematic's name has underscores for the label's spaces.
        if not any(matches(k, pattern.replace(" ", "_")) for each in found for k in each.nominal.variations):
            raise UsageError(f"{option('correlated_error', pattern)} matches no error of a sample")
    data = [each for each in found if each.role == "data"]
    return data + source.finish([each for each in found if each.role != "data"])


def workspace_of(found: list[Templates], file: InputFile | None, options: ReadingOptions) -> Workspace:
    """Their model, with any covariance of the background."""
    origin, rules = file.name if file else "", template_rules(options)
    if (matrix := options["background_covariance"] or options["background_correlation"]) is None:
        return build_workspace(found, origin, rules)
    from hepstat_cli.readers.templates.simplified import split_covariance, with_shifts

    found, rows = split_covariance(found, open_input(str(matrix)), bool(options["background_correlation"]))
    background = next(each.name for each in found if each.role == "background")
    return with_shifts(build_workspace(found, origin, rules), background, rows)
