"""hepstat spurious."""

from typing import Annotated

from hepstat_cli.api.inputs.parameters import by_parameter
from hepstat_cli.api.inputs.source import read_model
from hepstat_cli.api.jobs import JobOptions, workers
from hepstat_cli.api.options.access import parsed
from hepstat_cli.api.options.declare import Option, Text, positive, section
from hepstat_cli.api.options.scanning import ScanOptions, scan_axes
from hepstat_cli.api.registry import Inputs
from hepstat_cli.document import Document, Point
from hepstat_cli.errors import UsageError, located, option
from hepstat_cli.readers.files import open_input
from hepstat_cli.syntax.quantities import parse_probability


@section("The test")
class SpuriousOptions(ScanOptions, JobOptions, total=False):
    template: Annotated[Text, Option("A histogram of the background alone. Required.", "FILE[:OBJECT]")]
    threshold: Annotated[
        float,
        Option("The largest signal/error that passes.", "RATIO", 0.3, positive, parse=parse_probability),
    ]


def run(inputs: Inputs, options: SpuriousOptions) -> Document:
    """Test a background function for fake signals.

    Signal and background are fitted to a signal-free template that is scaled to the data. The largest
    signal found goes into the model as the nuisance spurious_signal, for the next command.
    """
    from hepstat_cli.inference.fit.spurious import spurious_signal
    from hepstat_cli.inference.points import scan_points
    from hepstat_cli.likelihood.compile import parameters_of
    from hepstat_cli.readers.shapes.spectra import read_templates
    from hepstat_cli.spec.parametric import ParametricModel

    if (template := parsed(options, "template", str)) is None:
        raise UsageError(f"give {option('template')}, a histogram of the background without signal")
    document = read_model(inputs, options)
    if not isinstance(spec := document.spec, ParametricModel):
        advice = f"give {option('signal_shape')} and {option('background_shape')}"
        raise UsageError("the test is for fitted functions", advice)
    templates = read_templates(open_input(template), [channel.name for channel in spec.channels])
    points = list(document.points) or [Point("the nominal signal", {})]
    if axes := scan_axes(options):
        with located(document.origin):
            points = scan_points(by_parameter(axes, parameters_of(spec).names, "scan"))
    with workers(options):
        result, carried = spurious_signal(spec, templates, points, options["threshold"])
    return document.with_spec(carried).with_result(result)
