"""A chart as PDF, PNG or SVG. The same chart gives the same bytes."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib import ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.transforms import Bbox

from hepstat_cli import journal
from hepstat_cli.errors import UsageError, option
from hepstat_cli.report.plots.artists import draw_layer, mathtext
from hepstat_cli.report.plots.chart import (
    MOST_NAMES,
    Chart,
    Panel,
    PlotFrame,
    Scale,
    Stamp,
    scales_of,
    traced,
)
from hepstat_cli.report.plots.layers import Area, Curve, Guide, Span
from hepstat_cli.report.plots.ticks import place_ticks

_STYLE: dict[str, Any] = {
    "font.size": 11,
    "axes.labelsize": 12,
    "axes.linewidth": 1.0,
    "axes.axisbelow": False,
    "legend.edgecolor": "none",
    "legend.framealpha": 0.9,
    "legend.borderpad": 0.2,
    "legend.fontsize": 10,
    "legend.labelspacing": 0.35,
    "legend.columnspacing": 1.2,
    "legend.borderaxespad": 0.9,
    # Hinted text is wider at some resolutions than where it was measured.
    "text.hinting": "none",
    "hatch.linewidth": 0.6,
    # Journals refuse matplotlib's default, Type 3 fonts.
    "pdf.fonttype": 42,
    "svg.hashsalt": "hepstat",
    **{f"{axis}tick.direction": "in" for axis in "xy"},
    **{f"{axis}tick.major.size": 6 for axis in "xy"},
    **{f"{axis}tick.minor.size": 3 for axis in "xy"},
    **{f"{axis}tick.major.pad": 5 for axis in "xy"},
    "xtick.top": True,
    "ytick.right": True,
}
_NOTE_STYLE: dict[str, Any] = {"xycoords": "axes fraction", "textcoords": "offset points", "linespacing": 1.4}
_NOTE_STYLE |= {
    "fontsize": "medium",
    "bbox": {"facecolor": "white", "edgecolor": "none", "alpha": 0.9, "pad": 1},
}
_UNDATED: dict[str, dict[str, Any]] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}, "png": {}}
# Between frames, and between the panels of a frame, in inches.
_FRAME_GAP = 0.25
_PANEL_GAP = 0.1
_MOST_PIXELS = 200e6


@contextmanager
def laid_out(chart: Chart) -> Iterator[tuple[Figure, Bbox]]:
    """The figure and the inches that it covers, under its settings. A user's matplotlibrc has no effect."""
    settings: Any = {key: value for key, value in mpl.rcParamsDefault.items() if key != "backend"} | _STYLE
    if chart.stamp and chart.stamp.style:
        from hepstat_cli.report.plots.styles import settings_of

        settings |= settings_of(chart.stamp.style)
    with mpl.rc_context(settings):
        yield _figure(chart)


def picture(chart: Chart, format: str, dpi: int = 200) -> bytes:
    """The file's content."""
    stream = io.BytesIO()
    with warnings.catch_warnings(record=True, action="always") as caught, laid_out(chart) as (figure, box):
        width, height = box.size * dpi
        if format == "png" and (width * height > _MOST_PIXELS or max(width, height) >= 2**16):
            advice = f"lower {option('dpi')} or {option('size')}, or write a PDF"
            raise UsageError("the PNG would be too large", advice)
        figure.savefig(stream, format=format, dpi=dpi, bbox_inches=box, metadata=_UNDATED[format])
    if any("missing from" in str(each.message) for each in caught):
        journal.warn("missing-glyph", "the font lacks some characters of the labels; they are drawn as boxes")
    return stream.getvalue()


def _figure(chart: Chart) -> tuple[Figure, Bbox]:
    """The figure, and the inches that it covers. Frames are drawn in one place, then moved apart."""
    figure = Figure(figsize=chart.size)
    FigureCanvasAgg(figure)
    groups = [
        _frame(figure, frame, Bbox.from_bounds(0, 0, *chart.size), chart.stamp) for frame in chart.frames
    ]
    boxes = [Bbox.union([axes.get_tightbbox() or axes.bbox for axes in group]) for group in groups]
    boxes = [box.transformed(figure.dpi_scale_trans.inverted()) for box in boxes]
    pitch = np.add(Bbox.union(boxes).size, _FRAME_GAP)
    columns = 2 if len(groups) == 4 or pitch[0] > 8 else 3
    for number, group in enumerate(groups):
        shift = pitch * (number % columns, -(number // columns))
        boxes[number] = boxes[number].translated(*shift)
        for axes in group:
            axes.set_position(axes.get_position().translated(*(shift / chart.size)))
    if chart.title:
        top = (Bbox.union(boxes).y1 + 0.08) / chart.size[1]
        title = figure.text(0, top, mathtext(chart.title), fontsize=13, va="bottom")
        boxes.append(title.get_window_extent().transformed(figure.dpi_scale_trans.inverted()))
    return figure, Bbox.union(boxes).padded(0.08)


def _frame(figure: Figure, frame: PlotFrame, box: Bbox, stamp: Stamp | None) -> list[Axes]:
    def add(left: float, bottom: float, right: float, top: float) -> Axes:
        corners = Bbox.from_extents(left, bottom, right, top)
        return figure.add_axes(tuple(np.divide(corners.bounds, np.tile(figure.get_size_inches(), 2))))

    split_y = box.y0 + 0.26 * box.height * bool(frame.below)
    split_x = box.x1 - 0.36 * box.width * bool(frame.beside)
    main = add(box.x0, split_y, split_x, box.y1)
    x, y = scales_of(frame.main)
    # A label in the frame needs a top that can be raised to make room for it.
    is_inside = frame.main.legend == "top" and frame.main.y.high is None
    taken: list[Artist] = []
    if stamp:
        from hepstat_cli.report.plots import styles

        if is_inside := is_inside and styles.is_inside(stamp):
            taken = styles.draw_stamp(main, stamp, inside=True)
    _panel(main, frame.main, x, y, taken)
    group = [main]
    if frame.below:
        group.append(below := add(box.x0, box.y0, box.x1, split_y - _PANEL_GAP))
        _panel(below, frame.below, x, scales_of(frame.below)[1])
        below.yaxis.set_major_locator(ticker.MaxNLocator(4, steps=[1, 2, 4, 5, 10]))
        below.set_ylabel(below.get_ylabel(), loc="center", fontsize=11)
        main.set_xlabel("")
        main.tick_params(which="both", labelbottom=False)
        figure.align_ylabels(group)
    elif frame.beside:
        group.append(beside := add(split_x + 2 * _PANEL_GAP, box.y0, box.x1, box.y1))
        _panel(beside, frame.beside, scales_of(frame.beside)[0], y)
        beside.tick_params(labelleft=False)
    for axes in group:
        _shrink_to_fit(axes.yaxis.label, 1.08 * axes.bbox.height)
    if stamp and not is_inside:
        above = [*main.texts, *filter(None, [main.get_legend()])] if frame.main.legend == "above" else []
        top = max([box.y1, *(each.get_window_extent().y1 / figure.dpi for each in above)]) + 0.03
        # An unseen frame that ends above the notes and the legend carries the label.
        group.append(carrier := add(box.x0, top - 1, box.x1, top))
        carrier.set_axis_off()
        styles.draw_stamp(carrier, stamp, inside=False)
    return group


def _shrink_to_fit(title: Text, pixels: float) -> None:
    """A title longer than its axis would run into that of the next panel."""
    if (height := title.get_window_extent().height) > pixels:
        title.set_fontsize(max(float(title.get_fontsize()) * pixels / height, 7))


def _panel(axes: Axes, panel: Panel, x: Scale, y: Scale, taken: Sequence[Artist] = ()) -> None:
    """`taken` is what has been written in its top left corner."""
    axes.set(xscale="log" if x.log else "linear", yscale="log" if y.log else "linear")
    axes.set(xlim=x.limits, ylim=y.limits)
    late, entries = [], list[tuple[Any, str]]()
    for number, layer in enumerate(panel.layers):
        order = 1 + number / len(panel.layers)
        # Whether a guide's text shows depends on the final y range, which makes room for the legend.
        if isinstance(layer, Guide) and layer.text:
            late.append((layer, order))
        elif (handle := draw_layer(axes, layer, order)) is not None and layer.label:
            entries.insert(0, (handle, layer.label))
    y = _with_room(panel, x, y, _annotate(axes, panel, entries, taken))
    if any(isinstance(layer, Area | Span) for layer in panel.layers):
        # White behind a text hides lines that cross it, but is otherwise only a hole in a shaded region.
        lines = [traced(each.outline(), x, y, 8) for each in panel.layers if isinstance(each, Curve)]
        passed = axes.transAxes.transform(np.concatenate([np.zeros((2, 0)), *lines], axis=1).T)
        for note in axes.texts:
            if not note.get_window_extent().count_contains(passed):
                note.set_bbox(None)
        if legend := axes.get_legend():
            legend.set_frame_on(bool(legend.get_window_extent().count_contains(passed)))
            legend.get_frame().set(alpha=1, edgecolor="lightgrey")
    axes.set_ylim(y.limits)
    for guide, order in late:
        draw_layer(axes, guide, order)
    axes.set_xlabel(mathtext(place_ticks(axes.xaxis, panel.x, x)), loc="right")
    axes.set_ylabel(mathtext(place_ticks(axes.yaxis, panel.y, y)), loc="top")
    for row, text in enumerate(panel.margin if len(panel.margin) <= MOST_NAMES else ()):
        axes.text(1.03, row, mathtext(text), transform=axes.get_yaxis_transform(), va="center", fontsize=10)


def _annotate(
    axes: Axes, panel: Panel, entries: list[tuple[Any, str]], taken: Sequence[Artist]
) -> list[Bbox]:
    """Write the notes and the legend, and return where all text is, as fractions of the panel."""

    def covered(artist: Artist) -> Bbox:
        return artist.get_window_extent().transformed(axes.transAxes.inverted())

    low, above = panel.legend == "bottom", panel.legend == "above"
    boxes = [Bbox.union(list(map(covered, taken)))] if taken else []
    if panel.notes:
        text = "\n".join(map(mathtext, panel.notes))
        corner, offset = (0.0, 0.0 if low else 1.0), (0, 6) if above else (12, 12 if low else -12)
        if boxes:
            corner, offset = (boxes[0].x0, boxes[0].y0), (0, -4)
        note = axes.annotate(text, corner, offset, va="bottom" if low or above else "top", **_NOTE_STYLE)
        boxes.append(covered(note))
    handles, labels = [handle for handle, _ in entries], [mathtext(label) for _, label in entries]
    if not entries:
        return [] if above else boxes
    if not above:
        where: Any = {"top": "upper right", "middle": "upper center", "bottom": "lower right"}[panel.legend]
        words = Bbox.union(boxes) if boxes else None
        # The lowest legend that fits beside the notes, or else beneath them.
        for is_beside, columns, size in _legend_trials(len(entries)):
            legend = axes.legend(handles, labels, loc=where, ncols=columns, fontsize=size)
            if words and not is_beside:
                legend.set_bbox_to_anchor((0, words.y1 - 0.02 if low else words.y0 - 0.98, 1, 1))
            box = covered(legend)
            is_clear = box.x0 > 0.02 and not any(box.padded(0.005).overlaps(each) for each in boxes)
            if is_clear and (box.y1 < 0.65 if low else box.y0 > 0.35):
                return [*boxes, box]
        # No frame holds this one.
        axes.legend(handles, labels, loc="upper left", bbox_to_anchor=(1.0, 1.0), borderaxespad=0.5)
        return boxes
    anchor = (0, boxes[0].y1 if boxes else 1)
    for columns in (2, 1) if len(entries) == 4 else (3, 2, 1):
        place: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": anchor, "borderaxespad": 0.1}
        if covered(axes.legend(handles, labels, ncols=columns, **place)).x1 < 1.4:
            break
    return []


def _legend_trials(entries: int) -> list[tuple[bool, int, float]]:
    """Whether it is beside the notes, its columns and its font size, from the best layout to the worst."""
    size = float(mpl.rcParams["legend.fontsize"])
    if entries <= 5:
        return [(True, 1, size), (False, 2, size), (False, 1, size), (False, 1, size - 2)]
    beside = [(True, 2, size), (True, 2, size - 1.5), *[(True, 1, size - 1.5)] * (entries <= 8)]
    return [*beside, (False, 3, size - 1.5), (False, 2, size - 1.5), (True, 1, size - 2.5)]


def _with_room(panel: Panel, x: Scale, y: Scale, boxes: list[Bbox]) -> Scale:
    """The y scale, stretched until the data clear the notes and the legend."""
    low = panel.legend == "bottom"
    if not boxes or (panel.y.low if low else panel.y.high) is not None:
        return y
    paths = [traced(layer.outline(), x, y, 8) for layer in panel.layers if layer.ranged]
    across, up = np.concatenate([np.zeros((2, 0)), *paths], axis=1)
    stretch = 1.0
    for box in boxes:
        under = (1 - up if low else up)[(across > box.x0 - 0.02) & (across < box.x1 + 0.02)]
        stretch = max(stretch, under.max(initial=0) / max((1 - box.y1 if low else box.y0) - 0.03, 0.35))
    more = (stretch - 1) * (y.end - y.start)
    return Scale(y.start - more, y.end, y.log) if low else Scale(y.start, y.end + more, y.log)
