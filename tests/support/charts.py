"""Running a pipe, and the charts of its document."""

import json
import shlex

from hepstat_cli.api.options.access import from_texts
from hepstat_cli.api.plot_inputs import read_series
from hepstat_cli.api.plot_requests import SeriesOptions, request_of
from hepstat_cli.report.plots import kinds


def run(hepstat, pipe, name="result.json"):
    """The path of a pipe's document, and its content."""
    text = None
    for command in pipe.split(" | "):
        text = hepstat.text(*shlex.split(command), stdin=text)
    return hepstat.folder / hepstat.write(name, text), json.loads(text)


def chart_of(*paths, **options):
    given = from_texts(SeriesOptions, {k: v if isinstance(v, list) else [str(v)] for k, v in options.items()})
    series = read_series(list(map(str, paths)), given, [])
    return kinds.choose(request_of(series, given), given["kind"])[1]


def layer(chart, label, frame=0):
    return next(each for each in chart.frames[frame].main.layers if each.label == label)


def labels(chart, frame=0):
    return [each.label for each in chart.frames[frame].main.layers if each.label]
