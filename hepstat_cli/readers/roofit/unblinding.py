"""RooFit's blinded parameters. The fit sees the true value, and shows only the one with its hidden offset."""

from collections.abc import Iterable

from hepstat_cli.readers.roofit.graph import RooCategory, RooNode
from hepstat_cli.readers.roofit.translation import FormulaRule, Translation, class_of, number

# RooBlindTools' mode in which parameters are left as they are.
_DATA_ONLY = 1


def _is_hidden(node: RooNode, t: Translation) -> bool:
    state = node.members.get("_state")
    saved = state and t.snapshot.get(state.name, state)
    is_open = isinstance(saved, RooCategory) and not saved.index and class_of(node) != "RooUnblindUniform"
    return not is_open and node.members["_blindEngine"]["_mode"] != _DATA_ONLY


def _true_value(node: RooNode, t: Translation) -> str:
    kind, keys = class_of(node), node.members["_blindEngine"]
    shown = t.text(node.members["_asym" if kind == "RooUnblindCPAsymVar" else "_value"])
    if not _is_hidden(node, t):
        return shown
    if kind == "RooUnblindCPAsymVar":
        return f"({shown} - {number(keys['_AsymOffset'])}) * {number(keys['_AsymSignFlip'])}"
    offset = keys["_PrecisionUniform" if kind == "RooUnblindUniform" else "_PrecisionOffset"]
    if kind == "RooUnblindPrecision" and keys["_PrecisionSignFlip"] < 0:
        return f"{number(2 * keys['_PrecisionCentralValue'] + offset)} - {shown}"
    return f"{shown} - {number(offset)}"


def blinded_parameters(nodes: Iterable[RooNode], t: Translation) -> set[str]:
    """Those whose true values no result may show."""
    hidden = (each for each in nodes if class_of(each) in UNBLINDING and _is_hidden(each, t))
    return t.parameters(*t.texts(hidden))


UNBLINDING: dict[str, FormulaRule] = {
    f"RooUnblind{each}": _true_value for each in ("Offset", "Precision", "Uniform", "CPAsymVar")
}
