"""Every figure that a document can give, for a page that shows them all."""

from collections.abc import Iterator

from msgspec import Struct

from hepstat_cli.api.plot_inputs import series_of
from hepstat_cli.document import Document
from hepstat_cli.document.results.fit import FitResult
from hepstat_cli.report.plots import kinds
from hepstat_cli.report.plots.chart import Chart
from hepstat_cli.report.plots.spectra import MOST_FRAMES
from hepstat_cli.report.plots.subject import NothingToDrawError, PlotRequest
from hepstat_cli.spec.presentation import Presentation

# Of a fit with more channels, only the summaries are drawn.
MOST_CHANNELS = 60


class DocumentFigure(Struct, frozen=True):
    """A chart of one `kind`, of the result that has the key `result`, or of the "model"."""

    result: str
    kind: str
    chart: Chart

    def picture(self, format: str = "svg", dpi: int = 200) -> bytes:
        """The content of a "pdf", "png" or "svg" file."""
        from hepstat_cli.report.plots.figure import picture

        return picture(self.chart, format, dpi)


def every_figure(document: Document, look: Presentation | None = None) -> Iterator[DocumentFigure]:
    """Each kind of each result that can be drawn, oldest result first, and then the model's.

    A fit of many channels gives several figures of one kind, each with a few of the channels.
    """
    series = [series_of(document, look)]
    tried = []
    for result, makers in [*reversed(kinds.newest_first(document)), ("model", kinds.OF_MODEL)]:
        # A scan of significances and its look-elsewhere result offer the same figures.
        for kind, draw in (each for each in makers.items() if each not in tried):
            tried.append((kind, draw))
            for channels in _batches(document) if kind in ("postfit", "prefit") else [[]]:
                try:
                    yield DocumentFigure(result, kind, kinds.checked(draw, PlotRequest(series, channels)))
                except NothingToDrawError:
                    continue


def _batches(document: Document) -> list[list[str]]:
    """The channels of each figure, or none for all. Those of one bin are in the summary."""
    yields = document.result(FitResult).yields
    names = [each.name for each in yields if len(each.data) > 1]
    if len(yields) == 1 or (names and len(yields) <= MOST_FRAMES):
        return [[]]
    starts = range(0, len(names) if len(names) <= MOST_CHANNELS else 0, MOST_FRAMES)
    return [names[start : start + MOST_FRAMES] for start in starts]
