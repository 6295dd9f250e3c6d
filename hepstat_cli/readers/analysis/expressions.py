"""Expressions as uproot reads them, respelt as formulas. Python parses them, and never runs them.

A text that is not in Python's syntax, such as one with && or ||, is a formula as it stands.
"""

import ast
import warnings
from functools import lru_cache

import numpy as np

from hepstat_cli.errors import InputError, located
from hepstat_cli.readers.analysis.entries import PlacedText
from hepstat_cli.syntax.formula import MAX_LENGTH, Formula, is_condition, quoted

_OPERATORS: dict[type[ast.AST], str] = {
    ast.FloorDiv: "floor({0} / {1})",
    ast.LShift: "{0} * 2**{1}",
    ast.RShift: "floor({0} / 2**{1})",
}
_ROUNDED = "where({0} % 1 == 0.5, 2 * floor({0} / 2 + 0.5), floor({0} + 0.5))"
# The functions of uproot that formulas lack, by their name and number of arguments.
_FUNCTIONS = {
    ("cbrt", 1): "sign(abs({0}) ** (1 / 3), {0})",
    ("copysign", 2): "sign({0}, {1})",
    ("exp2", 1): "2**{0}",
    ("expm1", 1): "2 * exp({0} / 2) * sinh({0} / 2)",
    ("log1p", 1): "2 * atanh({0} / (2 + {0}))",
    ("fmax", 2): "where({0} >= {1} or not {1} == {1}, {0}, {1})",
    ("fmin", 2): "where({0} <= {1} or not {1} == {1}, {0}, {1})",
    ("isfinite", 1): "abs({0}) < 1 / 0",
    ("isinf", 1): "abs({0}) == 1 / 0",
    ("isnan", 1): "not {0} == {0}",
    ("logical_and", 2): "{0} and {1}",
    ("logical_or", 2): "{0} or {1}",
    ("neg", 1): "-{0}",
    ("rint", 1): _ROUNDED,
    ("round", 1): _ROUNDED,
    ("signbit", 1): "{0} < 0 or 1 / {0} < 0",
    ("tgamma", 1): "exp(lgamma({0}))",
    ("gamma", 1): "where({0} < 0 and floor({0}) % 2, -1, 1) * exp(lgamma({0}))",
    ("factorial", 1): f"floor(exp(lgamma({_ROUNDED} + 1)) + 0.5)",
}
_COMPARISONS: dict[type[ast.AST], str] = {
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Eq: "==",
}


def formula_of(text: PlacedText) -> Formula:
    """The formula of a `Variable`, a `Filter` or a `Weight`."""
    with located(text.place):
        return _parsed(" ".join(text.split()))


@lru_cache(2**14)
def _parsed(text: str) -> Formula:
    if len(text) > MAX_LENGTH or "#" in text:
        return Formula(text)
    try:
        with warnings.catch_warnings(action="error"):
            tree = ast.parse(text, mode="eval").body
        source = text.encode()
        respelt = source[: tree.col_offset] + _spelt(tree, source).encode() + source[tree.end_col_offset :]
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return Formula(text)
    return Formula(respelt.decode())


def _spelt(node: ast.expr, source: bytes) -> str:
    """A part as a formula. What needs no change stays as it was written."""
    if (change := _change(node)) is not None:
        pattern, parts = change
        text = "(" + pattern.format(*(f"({_spelt(each, source)})" for each in parts)) + ")"
    else:
        text, done = "", node.col_offset
        inner = [each for each in ast.iter_child_nodes(node) if isinstance(each, ast.expr)]
        for each in sorted(inner, key=lambda each: each.col_offset):
            text += source[done : each.col_offset].decode()
            is_ellipsis = isinstance(each, ast.Constant) and each.value is Ellipsis
            text, done = text + (":" if is_ellipsis else _spelt(each, source)), each.end_col_offset or 0
        text += source[done : node.end_col_offset].decode()
    if len(text) > MAX_LENGTH:
        raise InputError(f"spelt out, it is longer than the limit of {MAX_LENGTH} characters")
    return text


def _change(node: ast.expr) -> tuple[str, list[ast.expr]] | None:
    """If a formula would read this part otherwise: the pattern to write in its place, and what goes in it."""
    match node:
        case ast.Call(ast.Name("get"), [ast.Constant(str() as name)], []) if "`" not in name:
            return quoted(name).replace("{", "{{").replace("}", "}}"), []
        case ast.Call(ast.Name(name), arguments, []) if (name, len(arguments)) in _FUNCTIONS:
            return _FUNCTIONS[name, len(arguments)], arguments
        case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
            return _OPERATORS[type(operator)], [left, right]
        case ast.BinOp(left, ast.BitXor(), right):
            if not (_is_boolean(left) and _is_boolean(right)):
                cause = "^ is a power in ROOT, and an exclusive or in cabinetry"
                raise InputError(cause, "write ** for a power, or put it between two conditions")
            return "{0} != {1}", [left, right]
        case ast.BinOp(left, ast.Add(), right) if _is_boolean(node):
            return "{0} or {1}", [left, right]
        case ast.Compare(left, [operator], [right]):
            return _comparison(left, operator, right)
    return None


def _is_boolean(node: ast.expr) -> bool:
    """Whether NumPy gives a part as true or false. To it, the sum of two conditions is their "or"."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Mult | ast.BitXor):
        return _is_boolean(node.left) and _is_boolean(node.right)
    return is_condition(node)


def _comparison(left: ast.expr, operator: ast.cmpop, right: ast.expr) -> tuple[str, list[ast.expr]] | None:
    sides = [left, right]
    if any(
        isinstance(each, ast.BinOp) and isinstance(each.op, ast.Add) and _is_boolean(each) for each in sides
    ):
        cause = "a sum of conditions is their count in ROOT, and at most 1 in cabinetry"
        raise InputError(cause, "to count them, write 1*(a > 0) + (b > 0)")
    # A formula refuses & and | here unless they are in brackets, which respelling would add.
    if any(isinstance(each, ast.BinOp) and isinstance(each.op, ast.BitAnd | ast.BitOr) for each in sides):
        return None
    sign = _COMPARISONS.get(ast.Eq if isinstance(operator, ast.NotEq) else type(operator))
    pattern = plain = f"{{0}} {sign} {{1}}"
    # A Float_t that was set to 0.7 is a little below it, but equal to it in NumPy's single precision.
    for other, side in ((0, right), (1, left)):
        if (number := _fraction(side)) is not None and (single := float(np.float32(number))) != number:
            joiner = "or" if sign in ("<=", ">=", "==") else "and not"
            pattern = f"{plain} {joiner} {{{other}}} == {single!r}"
    if isinstance(operator, ast.NotEq):
        # NaN differs from everything, unless it stands for an element that a list lacks.
        picks = any(isinstance(each, ast.Subscript) for side in sides for each in ast.walk(side))
        pattern = f"not ({pattern})" + " and {0} == {0} and {1} == {1}" * picks
    is_text = any(isinstance(each, ast.Constant) and isinstance(each.value, str) for each in sides)
    return None if sign is None or pattern == plain or is_text else (pattern, sides)


def _fraction(node: ast.expr) -> float | None:
    """The number that a part is, if it is not whole."""
    match node:
        case ast.UnaryOp(ast.USub(), operand) if (size := _fraction(operand)) is not None:
            return -size
        case ast.Constant(float() as number) if number < 2**24 and not number.is_integer():
            return number
    return None
