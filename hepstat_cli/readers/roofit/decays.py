"""Decay times: RooFit's decays, their resolution models, and the flavour tags of B mesons."""

from msgspec.structs import replace

from hepstat_cli.readers.roofit.graph import RooNode, constant
from hepstat_cli.readers.roofit.pdfs import leaf_of, sum_of
from hepstat_cli.readers.roofit.translation import (
    Observables,
    ShapeRule,
    Translation,
    class_of,
    number,
    refusal,
)
from hepstat_cli.spec.parametric import Shape

# By RooFit's DecayType: single-sided, double-sided and flipped.
_PREFIXES = ("", "double_", "flipped_")
_DILUTION = "{_tag} * (1 - 2 * {_avgMistag})"
_GENERAL = f"({_DILUTION} + {{_mu}} * (1 - {{_tag}} * {{_delMistag}}))"
# The coefficients of each class's terms, with its members in braces.
MIXING = {
    "RooBDecay": {"cosh": "{_f0}", "sinh": "{_f1}", "cos": "{_f2}", "sin": "{_f3}"},
    "RooBMixDecay": {"cosh": "1 - {_tagFlav} * {_delMistag}", "cos": "{_mixState} * (1 - 2 * {_mistag})"},
    "RooBCPGenDecay": {
        "cosh": f"1 - {{_tag}} * {{_delMistag}} + {{_mu}} * {_DILUTION}",
        "cos": f"-{_GENERAL} * {{_avgC}}",
        "sin": f"{_GENERAL} * {{_avgS}}",
    },
    "RooBCPEffDecay": {
        "cosh": "(1 - {_tag} * {_delMistag}) * (1 + {_absLambda}**2) / 2",
        "cos": f"-{_DILUTION} * (1 - {{_absLambda}}**2) / 2",
        "sin": f"-{_DILUTION} * {{_CPeigenval}} * {{_absLambda}} * {{_argLambda}}",
    },
}


def coefficient(node: RooNode, t: Translation, term: str) -> str:
    """That of a term of a decay with mixing. Its shape leaves out that of "cosh", as a common factor."""
    return t.define(f"{node.name}_{term}", t.filled(MIXING[class_of(node)][term], node))


def _mixing(node: RooNode, t: Translation, over: Observables) -> Shape | None:
    servers = {
        role: node.members[f"_{role}"] for role in ("tau", "dm", "dgamma") if f"_{role}" in node.members
    }
    if not (shape := leaf_of(t, over, "mixing", node.members["_t"], **servers)):
        return None
    terms = {term: coefficient(node, t, term) for term in MIXING[class_of(node)]}
    unit = terms.pop("cosh")
    shares = {term: text if unit == number(1) else f"{text} / {unit}" for term, text in terms.items()}
    return _smeared(node, t, over, replace(shape, arguments=shape.arguments | shares))


def _decay(node: RooNode, t: Translation, over: Observables) -> Shape | None:
    shape = leaf_of(t, over, "decay", node.members["_t"], tau=node.members["_tau"])
    return shape and _smeared(node, t, over, shape)


def _smeared(node: RooNode, t: Translation, over: Observables, decay: Shape) -> Shape:
    decay = replace(decay, kind=_PREFIXES[node.members["_type"]] + decay.kind)
    if decay.kind == "flipped_mixing":
        raise refusal(node, "mixing towards negative times cannot be read")
    # `_model` may point outside the workspace. The convolutions are copies of it.
    model = next(iter(node.members.get("_convSet") or ()), None) or node.members["_model"]
    if class_of(model) == "RooTruthModel":
        return decay
    return Shape("convolution", parts=[decay, t.shape(model, over)], of=decay.of)


def _scaled(node: RooNode, t: Translation, over: Observables, kind: str, **pairs: str) -> Shape | None:
    """A part of a resolution. Each argument is the product of two members, which old versions may lack."""
    if any(node.members.get(each) for each in ("_flatSFInt", "_asympInt", "_nlo")):
        raise refusal(node, "it is told to approximate its integrals")
    servers = {
        k: node.members.get(k, constant(1 - (k == "_mean"))) for each in pairs.values() for k in each.split()
    }
    if not (shape := leaf_of(t, over, kind, node.members["x"], **servers)):
        return None
    factors = {role: [shape.arguments[k] for k in each.split()] for role, each in pairs.items()}
    return replace(shape, arguments={role: t.joined(node.name, "*", each) for role, each in factors.items()})


def _with_tail(node: RooNode, t: Translation, over: Observables) -> Shape | None:
    """A RooGExpModel: a Gaussian with an exponential tail, towards negative times unless it is flipped."""
    tail = _scaled(node, t, over, "decay" if node.members["_flip"] else "flipped_decay", tau="rlife rsf")
    core = _scaled(node, t, over, "gauss", mean="_mean _meanSF", sigma="sigma ssf")
    return tail and core and Shape("convolution", parts=[tail, core], of=core.of)


def _added_models(node: RooNode, t: Translation, over: Observables) -> Shape | None:
    models, fractions = node.members["_pdfList"], node.members["_coefList"]
    if any(t.uses(each) & over.keys() for each in fractions):
        return None
    return sum_of([t.shape(each, over) for each in models], t.texts(fractions))


DECAY_SHAPES: dict[str, ShapeRule] = {
    "RooGaussModel": lambda node, t, over: _scaled(
        node, t, over, "gauss", mean="mean msf", sigma="sigma ssf"
    ),
    "RooGExpModel": _with_tail,
    "RooAddModel": _added_models,
    "RooDecay": _decay,
    **dict.fromkeys(MIXING, _mixing),
}
