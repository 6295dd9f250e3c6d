"""The nodes of a shape's expression tree, by name."""

from hepstat_cli.errors import InputError, listed
from hepstat_cli.likelihood.shapes.nodes import custom, decay, peaks, smooth
from hepstat_cli.likelihood.shapes.nodes.base import ShapeNode
from hepstat_cli.likelihood.shapes.quadrature import Windows
from hepstat_cli.spec.parametric import Shape

LEAVES: dict[str, type[ShapeNode]] = {
    "gauss": peaks.Gauss,
    "breit_wigner": peaks.BreitWigner,
    "voigt": peaks.Voigt,
    "crystal_ball": peaks.CrystalBall,
    "double_crystal_ball": peaks.DoubleCrystalBall,
    "bifurcated_gauss": peaks.BifurcatedGauss,
    "bifurcated_crystal_ball": peaks.BifurcatedCrystalBall,
    "johnson": peaks.Johnson,
    "landau": peaks.Landau,
    **decay.DECAYS,
    "flat": smooth.Flat,
    "exp": smooth.Exponential,
    "power": smooth.PowerLaw,
    "bernstein": smooth.Bernstein,
    "chebyshev": smooth.Chebyshev,
    "argus": smooth.Argus,
    "dijet": smooth.Dijet,
    "template": custom.Template,
    "formula": custom.FormulaShape,
}
# The kinds that only a document can hold.
_OTHERS = (
    "spline",
    "sum",
    "product",
    "conditional",
    "convolution",
    "envelope",
    "morph",
    "log_morph",
    "share",
)
MOST_DEPTH = 20


def make_node(shape: Shape, windows: Windows, depth: int = 0) -> ShapeNode:
    """The function that a spec describes, given the window of each observable that it may use."""
    if shape.kind not in (kinds := (*LEAVES, *_OTHERS)):
        raise InputError(f"unknown shape {shape.kind!r}", f"the shapes are {listed(kinds, len(kinds))}")
    if shape.of is not None:
        if shape.of not in windows:
            raise InputError(f"there is no observable {shape.of!r}", f"there are {listed(windows)}")
        windows = {shape.of: windows[shape.of]}
    if depth > MOST_DEPTH:
        raise InputError(f"the shape nests deeper than the limit of {MOST_DEPTH}")
    if shape.kind in LEAVES:
        return LEAVES[shape.kind](shape, windows)
    if shape.kind == "spline":
        from hepstat_cli.likelihood.shapes.nodes.spline import Spline

        return Spline(shape, windows)
    if shape.kind == "conditional":
        from hepstat_cli.likelihood.shapes.nodes.dependent import ConditionalProduct

        return ConditionalProduct(shape, windows, lambda part, within: make_node(part, within, depth + 1))
    if shape.kind in ("morph", "log_morph"):
        from hepstat_cli.likelihood.shapes.nodes.morph import MorphedSum

        return MorphedSum(shape, windows, lambda part, within: make_node(part, within, depth + 1))
    if shape.kind == "share":
        from hepstat_cli.likelihood.shapes.nodes.share import StateShare

        return StateShare(shape, windows, lambda part, within: make_node(part, within, depth + 1))
    if shape.kind == "envelope":
        from hepstat_cli.likelihood.shapes.nodes.envelope import EnvelopeShape

        return EnvelopeShape(shape, windows, lambda part, within: make_node(part, within, depth + 1))
    from hepstat_cli.likelihood.shapes.nodes.branches import Product, Sum
    from hepstat_cli.likelihood.shapes.nodes.convolution import Convolution
    from hepstat_cli.likelihood.shapes.nodes.smeared_decay import SmearedDecay, has_closed_form

    smeared = SmearedDecay if has_closed_form(shape) else Convolution
    branch = Sum if shape.kind == "sum" else Product if shape.kind == "product" else smeared
    return branch(shape, windows, lambda part, within: make_node(part, within, depth + 1))
