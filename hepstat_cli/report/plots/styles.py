"""The looks of experiments, and their labels, from mplhep. Only a plot that asks for one imports this."""

from typing import Any

import mplhep
from matplotlib import rcParams
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from hepstat_cli.report.plots.artists import mathtext
from hepstat_cli.report.plots.chart import Stamp
from hepstat_cli.report.plots.truetype import truetype_family

_STYLES = {"atlas": "ATLAS", "cms": "CMS", "lhcb": "LHCb2", "alice": "ALICE", "dune": "DUNE"}
# mplhep's numbers for a label over the frame, in it, and in it with the luminosity underneath.
_OVER, _INSIDE_WITH_LUMINOSITY = 0, 4
_SIZES = (16, 13, 11.5, 10)


def settings_of(style: str) -> dict[str, Any]:
    """Its fonts. Its sizes are for far larger figures, so they give way to ours."""
    theirs: dict[str, Any] = getattr(mplhep.style, _STYLES[style])
    settings = {key: value for key, value in theirs.items() if key.startswith("mathtext.")}
    if settings.get("mathtext.default") == "it":
        # It would slant the digits too.
        del settings["mathtext.default"]
    # The first of its fonts comes with mplhep. Ours supplies the characters that it lacks.
    font = truetype_family(original := theirs[f"font.{theirs['font.family']}"][0])
    settings = {key: value.replace(original, font) for key, value in settings.items()}
    larger = 1.5 if theirs["font.family"] == "serif" else 0.5
    sizes = {"font.size": 11.5 + larger, "axes.labelsize": 13.5 + larger, "legend.fontsize": 10.5 + larger}
    ticks = {f"{axis}tick.{kind}.size": size for axis in "xy" for kind, size in (("major", 8), ("minor", 4))}
    line = {"axes.linewidth": max(1.0, 0.7 * theirs.get("axes.linewidth", 1))}
    settings["mathtext.fallback"] = "stix" if larger > 1 else "stixsans"
    return settings | sizes | ticks | line | {"font.family": [font, "DejaVu Sans"]}


def is_inside(stamp: Stamp) -> bool:
    """Whether the experiment puts its label in the frame, and not over it."""
    return stamp.style in ("atlas", "lhcb", "alice")


def draw_stamp(axes: Axes, stamp: Stamp, inside: bool) -> list[Artist]:
    """Write the experiment, the status, the energy and the luminosity."""
    label = getattr(mplhep, stamp.style).label if stamp.style else mplhep.label.exp_label
    words: dict[str, Any] = {"text": mathtext(stamp.status), "data": True}
    words |= {
        "lumi": stamp.luminosity and f"{stamp.luminosity:g}",
        "com": stamp.energy and f"{stamp.energy:g}",
    }
    if stamp.experiment is not None:
        words["exp"] = mathtext(stamp.experiment)
    words["fontname"] = rcParams["font.family"]
    if stamp.style == "atlas":
        words["fontstyle"] = ("italic", "normal", "normal", "normal")
    # On a frame narrower than four inches, the name would run into the luminosity.
    sizes = tuple(size * min(axes.bbox.width / axes.figure.dpi / 4, 1) for size in _SIZES)
    place = _INSIDE_WITH_LUMINOSITY if inside else _OVER
    drawn = label(ax=axes, loc=place, rlabel=None, fontsize=sizes, scilocator_adjust=False, **words)
    return [each for each in drawn if each is not None and each.get_text()]
