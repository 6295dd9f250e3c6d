"""Users' formulas and cuts: an allow-listed arithmetic in Python or ROOT spelling, never `eval`.

A formula works on whatever NumPy's ufuncs do: numbers, arrays, awkward arrays and dual numbers.
"""

import ast
import re
import warnings
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from functools import partial, reduce
from graphlib import CycleError, TopologicalSorter
from typing import Any, cast

import numpy as np

from hepstat_cli.errors import InputError, listed, located
from hepstat_cli.syntax import jagged
from hepstat_cli.syntax.assignments import split_assignment
from hepstat_cli.syntax.functions import FUNCTIONS, chosen, function_name, truth
from hepstat_cli.syntax.names import renamed

MAX_LENGTH = 20_000
MAX_DEPTH = 200

Evaluator = Callable[[Mapping[str, Any]], Any]
_Compiler = Callable[[ast.expr], Evaluator]


_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.true_divide,
    ast.Pow: np.float_power,
    ast.Mod: np.remainder,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.And: np.logical_and,
    ast.Or: np.logical_or,
    ast.BitAnd: np.logical_and,
    ast.BitOr: np.logical_or,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Eq: np.equal,
    # Not NumPy's !=, which a missing element (NaN) would pass.
    ast.NotEq: lambda left, right: np.logical_or(np.less(left, right), np.greater(left, right)),
}
_SPELLINGS = {"&&": " and ", "||": " or ", "^": "**", "!": "~", "TMath::": "", "std::": ""}
# C's `test ? a : b` is parsed as `test if _then(a) else b`, whose parts `_parsed` then puts in order.
_SPELLINGS |= {"?": " if _then(", ":": ") else "}
_SPELLINGS |= {"true": "True", "false": "False", "kTRUE": "True", "kFALSE": "False"}
_SYNTAX = ("and", "or", "not", "if", "else", "True", "False")
# The last but one alternative is a number such as 1.e5, whose exponent must not pass for a name.
_TOKEN = re.compile(
    r"""`[^`]+`|"[^"]*"|'[^']*'|@\d+|&&|\|\||\^|!(?!=)|[#?]|:(?!\s*,)|TMath::|std::"""
    r"|\b\d[\d_]*\.[eE]|\b[^\W\d]\w*\$?"
)


def quoted(name: str) -> str:
    """A name as a formula must spell it: in backquotes, unless it is a plain word."""
    is_plain = re.fullmatch(r"[^\W\d]\w*", name) and name not in _SYNTAX and name not in _SPELLINGS
    return name if is_plain else f"`{name}`"


class Formula:
    """A parsed formula. Any name can be written in backquotes; `@0`, `a.b` and `a[0]` are names too.

    A comparison with text, as in `kind == "ee"`, is also one of `names`; `text_tests` has its two sides.
    `picks_elements` says whether NaN can stand for an element that an event's list lacks.
    """

    def __init__(self, text: str) -> None:
        self.text, self.place = text, f"formula {text[:200]!r}"
        self.names: tuple[str, ...] = ()
        self.text_tests: dict[str, tuple[str, str]] = {}
        self.picks_elements = False
        # Python's parser sees a placeholder for each name and text. These are the tokens behind them.
        self._tokens: dict[str, re.Match[str]] = {}
        # Where each variable stands in `text`: its start, its end and its name without any [i].
        self._places: list[tuple[int, int, str]] = []
        if len(text) > MAX_LENGTH:
            raise InputError(f"a formula of {len(text)} characters is longer than the limit of {MAX_LENGTH}")
        self._source = " ".join(_TOKEN.sub(self._respell, text).split())
        try:
            tree = _parsed(self._source)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            is_assignment = re.search(r"(?<![=<>!])=(?![=<>])", text)
            hint = "equality is ==" if is_assignment else "check its brackets and operators"
            raise self._fault("this is not arithmetic", hint) from None
        self._evaluate = self._number(tree, 0)

    def __call__(self, values: Mapping[str, Any]) -> Any:
        """The formula's value, given one for each of `names`. A condition gives 1 or 0."""
        with np.errstate(all="ignore"):
            return self._evaluate(values)

    def __reduce__(self) -> tuple[type["Formula"], tuple[str]]:
        return Formula, (self.text,)

    def substituted(self, replacement: Callable[[str], str | None]) -> str:
        """The text with each variable replaced by the text that `replacement` gives for its name, if any.

        Functions are left alone. For `a[0]` the name is `a`, and the index stays where it is.
        """
        pieces, done = [], 0
        for start, end, name in sorted(self._places):
            if (new := replacement(name)) is not None:
                pieces += [self.text[done:start], new]
                done = end
        return "".join([*pieces, self.text[done:]])

    def renamed(self, new_names: Mapping[str, str]) -> str:
        """The text with variables renamed. The bins `NAME[i]` follow `NAME`."""
        return self.substituted(lambda old: None if (new := renamed(old, new_names)) == old else f"`{new}`")

    def as_in_cpp(self) -> str:
        """A text that computes what C++ makes of this one, where 1/2 is 0 and a < b < c is (a < b) < c.

        It is `text` itself if the two agree.
        """
        tree = _parsed(self._source)
        before, after = ast.unparse(tree), ast.unparse(_CppRules().visit(tree))
        if before == after:
            return self.text
        return re.sub(r"'?(_\d+_)'?", lambda match: self._tokens[match[1]][0], after)

    def conditions(self) -> list["Formula"]:
        """The parts that the formula joins with "and", each of which must hold; or else itself alone."""

        def parts(node: ast.expr) -> list[ast.expr]:
            match node:
                case ast.BoolOp(ast.And(), operands):
                    return [part for each in operands for part in parts(each)]
                case ast.BinOp(left, ast.BitAnd(), right) if is_condition(node):
                    return parts(left) + parts(right)
            return [node]

        return [Formula(self._spelt(each)) for each in parts(self._tree())]

    def terms(self) -> list["Formula"]:
        """The parts that the formula adds up; or else itself alone."""
        return self._operands(ast.Add)

    def factors(self) -> list["Formula"]:
        """The parts that it multiplies. A divisor becomes its reciprocal."""
        return self._operands(ast.Mult)

    def _operands(self, operator: type[ast.operator]) -> list["Formula"]:
        found, waiting = [], [self._tree()]
        while waiting:
            match node := waiting.pop():
                case ast.BinOp(left, op, right) if isinstance(op, operator):
                    waiting += [right, left]
                case ast.BinOp(left, ast.Div(), right) if operator is ast.Mult and ast.unparse(left) != "1":
                    waiting += [ast.BinOp(ast.Constant(1), ast.Div(), right), left]
                case _:
                    found.append(node)
        return [Formula(self._spelt(each)) for each in found] if len(found) > 1 else [self]

    def with_part_named(self, part: "Formula", name: str) -> "Formula":
        """With a variable in place of each sub-expression that is the formula `part`."""
        wanted, spelt = part._spelt(part._tree()), self._spelt

        class Naming(ast.NodeTransformer):
            def visit(self, node: ast.AST) -> ast.AST:
                is_part = isinstance(node, ast.expr) and spelt(node) == wanted
                return ast.Name(quoted(name)) if is_part else self.generic_visit(node)

        return Formula(spelt(Naming().visit(self._tree())))

    def _tree(self) -> ast.expr:
        return _parsed(self._source)

    def _spelt(self, node: ast.AST) -> str:
        """A part as the text of a formula, which is the same however it was spaced and bracketed."""

        def token(match: re.Match[str]) -> str:
            written = self._tokens[match[1]][0]
            return quoted(written[1:-1]) if written[0] == "`" else written

        return re.sub(r"'?\b(_\d+_)\b'?", token, ast.unparse(node))

    def _fault(self, cause: str, advice: str = "") -> InputError:
        return InputError(cause, advice, self.place)

    def _respell(self, match: re.Match[str]) -> str:
        token = match[0]
        if token in _SPELLINGS:
            return _SPELLINGS[token]
        if token == "#":
            raise self._fault("'#' is not arithmetic", "put a name that holds it in backquotes")
        if token in _SYNTAX or token[0].isdecimal():
            return token
        # Python would refuse a name such as "lambda", and change the letters of some that are not ASCII.
        placeholder = f"_{len(self._tokens)}_"
        self._tokens[placeholder] = match
        return f' "{placeholder}" ' if token[0] in "\"'" else f" {placeholder} "

    def _word(self, placeholder: str) -> str:
        """The name or text behind a placeholder, without its quotes."""
        token = self._tokens[placeholder][0] if placeholder in self._tokens else placeholder
        return token[1:-1] if token[0] in "`\"'" else token

    def _number(self, node: ast.expr, depth: int) -> Evaluator:
        """NumPy's True + True is True, so a condition becomes a number before any arithmetic."""
        part = self._compile(node, depth + 1)
        return (lambda values: part(values) * 1.0) if is_condition(node) else part

    def _condition(self, node: ast.expr, depth: int) -> Evaluator:
        part = self._compile(node, depth + 1)
        return part if is_condition(node) else lambda values: truth(part(values))

    def _compile(self, node: ast.expr, depth: int) -> Evaluator:
        if depth > MAX_DEPTH:
            raise self._fault(f"it nests deeper than the limit of {MAX_DEPTH}")
        number, condition = partial(self._number, depth=depth), partial(self._condition, depth=depth)
        if (name := self._name(node)) is not None:
            return self._variable(node, name)
        match node:
            case ast.Constant(value=int() | float() as constant) if abs(constant) < 1e308:
                return lambda values: float(constant)
            case ast.Subscript(lists, index) if (position := _position(index)) is not None:
                self.picks_elements = True
                if (name := self._name(lists)) is not None:
                    return self._variable(lists, f"{name}[{position}]")
                return self._guarded(partial(jagged.element, position=position), number(lists))
            # awkward's x[:, 0]; here the events' own axis is understood.
            case ast.Subscript(lists, ast.Tuple([ast.Slice(None, None, None), index])):
                return self._compile(ast.Subscript(lists, index), depth)
            case ast.Subscript(lists, index) if is_condition(index):
                return self._guarded(jagged.passing, number(lists), condition(index))
            case ast.BinOp(left, ast.BitAnd() | ast.BitOr() as op, right) if is_condition(node):
                return _applying(_OPERATORS[type(op)], condition(left), condition(right))
            case ast.BinOp(left, ast.BitAnd() | ast.BitOr() as op, right):
                return self._guarded(partial(_bitwise, op), number(left), number(right))
            case ast.BinOp(left, ast.Pow(), ast.Constant(value=2)):
                return _applying(lambda base: np.multiply(base, base), number(left))
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return _applying(_OPERATORS[type(op)], number(left), number(right))
            case ast.UnaryOp(ast.Not() | ast.Invert(), operand) if not isinstance(operand, ast.Constant):
                return _applying(np.logical_not, condition(operand))
            case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
                return _applying(_OPERATORS[type(sign)], number(operand))
            case ast.BoolOp(joiner, operands):
                join = _OPERATORS[type(joiner)]
                return _applying(lambda *parts: reduce(join, parts), *map(condition, operands))
            case ast.Compare(_, ops, _) if all(type(each) in _OPERATORS for each in ops):
                return self._comparison(node, number)
            case ast.IfExp(test, body, otherwise):
                return _applying(chosen, condition(test), number(body), number(otherwise))
            case ast.Call(function, arguments, []) if (name := self._name(function)) is not None:
                return self._call(name, arguments, number)
            case ast.Call(function, [lists], [ast.keyword(str() as key, axis)]) if self._word(key) == "axis":
                if _position(axis) in (1, -1):
                    return self._compile(ast.Call(function, [lists], []), depth)
        raise self._fault("only arithmetic, comparisons and listed functions are allowed")

    def _comparison(self, node: ast.Compare, number: _Compiler) -> Evaluator:
        operands = [node.left, *node.comparators]
        for each in operands:
            # Python and C disagree on whether & or > binds first.
            is_bitwise = isinstance(each, ast.BinOp) and isinstance(each.op, ast.BitAnd | ast.BitOr)
            before, after = self._source[: each.col_offset], self._source[each.end_col_offset :]
            if is_bitwise and not (before.strip().endswith("(") and after.strip().startswith(")")):
                advice = "write && and ||, or add brackets"
                raise self._fault("& or | beside a comparison is ambiguous", advice)
        match sorted(operands, key=lambda each: isinstance(each, ast.Constant)), node.ops:
            case [subject, ast.Constant(value=str() as text)], [ast.Eq() | ast.NotEq() as op]:
                if (name := self._name(subject)) is not None and text in self._tokens:
                    test = f"{name} == {self._word(text)!r}"
                    self.text_tests[test] = (name, self._word(text))
                    return _applying(partial(_OPERATORS[type(op)], True), self._variable(subject, test))
        return _applying(lambda *parts: _chain(node.ops, parts), *map(number, operands))

    def _call(self, name: str, arguments: list[ast.expr], number: _Compiler) -> Evaluator:
        plain = function_name(name)
        reduces = plain in jagged.REDUCTIONS and (len(arguments) == 1 or plain not in FUNCTIONS)
        if not reduces and plain not in FUNCTIONS:
            known = listed({**FUNCTIONS, **jagged.REDUCTIONS}, 60)
            raise self._fault(f"{name!r} is not one of the functions {known}")
        counts = [1] if reduces else FUNCTIONS[plain][1]
        if len(arguments) not in counts:
            wanted = f"{' or '.join(map(str, counts[:4]))} argument{'s' * (counts[-1] != 1)}"
            raise self._fault(f"{name} takes {wanted}, not {len(arguments)}")
        if reduces:
            return self._guarded(partial(jagged.reduced, plain), number(arguments[0]))
        return _applying(FUNCTIONS[plain][0], *map(number, arguments))

    def _guarded(self, function: Callable[..., Any], *parts: Evaluator) -> Evaluator:
        """For a function that can refuse its values."""

        def call(*operands: Any) -> Any:
            with located(self.place):
                return function(*operands)

        return _applying(call, *parts)

    def _name(self, node: ast.expr) -> str | None:
        """The name, with any dots, that a node is."""
        parts = _dotted(node)
        return ".".join(map(self._word, parts)) if parts and {*parts} <= self._tokens.keys() else None

    def _variable(self, node: ast.expr, name: str) -> Evaluator:
        parts = _dotted(node)
        start, end = self._tokens[parts[0]].start(), self._tokens[parts[-1]].end()
        self._places.append((start, end, ".".join(map(self._word, parts))))
        if name not in self.names:
            self.names += (name,)
        return lambda values: values[name]


def parse_named_formula(text: str) -> tuple[str, Formula]:
    """NAME=FORMULA."""
    name, formula = split_assignment(text, "NAME=FORMULA")
    return name, Formula(formula)


class _CppRules(ast.NodeTransformer):
    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        is_rounded = isinstance(node.op, ast.Div) and _is_integer(node)
        match self.generic_visit(node):
            case ast.BinOp(ast.Constant(int(a)), _, ast.Constant(int(b))) if b and a % b == 0:
                return node
        return ast.Call(ast.Name("trunc"), [node], []) if is_rounded else node

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        left, *others = map(self.visit, [node.left, *node.comparators])
        for operator, right in zip(node.ops, others, strict=True):
            left = ast.Compare(left, [operator], [right])
        return cast(ast.expr, left)


def _is_integer(node: ast.expr) -> bool:
    """Whether C++ gives this part an integer type. Variables and powers are doubles."""
    match node:
        case ast.BinOp(left, op, right) if not isinstance(op, ast.Pow):
            return _is_integer(left) and _is_integer(right)
        case ast.IfExp(_, left, right):
            return _is_integer(left) and _is_integer(right)
        case ast.UnaryOp(ast.USub() | ast.UAdd(), operand):
            return _is_integer(operand)
    return is_condition(node) or (isinstance(node, ast.Constant) and isinstance(node.value, int))


def _parsed(source: str) -> ast.expr:
    with warnings.catch_warnings(action="error"):
        tree = ast.parse(source, mode="eval").body
    for node in ast.walk(tree) if "_then" in source else ():
        match node:
            case ast.IfExp(ast.Call(ast.Name("_then"), [value]), test):
                node.test, node.body = test, value
    return tree


def parse_formulas(texts: Mapping[str, str], wanted: Sequence[str]) -> dict[str, Formula]:
    """The `wanted` formulas and those that they use, each after the ones it needs."""
    formulas, pending = {}, list(wanted)
    while pending:
        if (name := pending.pop()) in texts and name not in formulas:
            with located(f"derived quantity {name!r}"):
                formulas[name] = Formula(texts[name])
            pending += formulas[name].names
    try:
        order = TopologicalSorter({name: formula.names for name, formula in formulas.items()}).static_order()
        return {name: formulas[name] for name in order if name in formulas}
    except CycleError as error:
        raise InputError(f"the formulas {' → '.join(error.args[1])} define one another") from None


def unknown_before(name: str, formulas: Mapping[str, Formula], known: Container[str]) -> Iterator[str]:
    """A formula's name, after those that it needs and that are not `known`. The caller makes each known.

    A long chain of formulas would be too deep for recursion.
    """
    waiting = [name]
    while waiting:
        if waiting[-1] in known:
            waiting.pop()
        elif missing := [k for k in formulas[waiting[-1]].names if k in formulas and k not in known]:
            waiting += missing
        else:
            yield waiting.pop()


def _dotted(node: ast.expr) -> list[str]:
    """The parts of a.b.c, or none if the node is something else."""
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return [node.id, *reversed(parts)] if isinstance(node, ast.Name) else []


def _applying(function: Callable[..., Any], *parts: Evaluator) -> Evaluator:
    return lambda values: function(*[part(values) for part in parts])


def is_condition(node: ast.expr) -> bool:
    """Whether a part gives true or false. & and | do if one side does; between numbers they act on bits."""
    pending = [node]
    while pending:
        match pending.pop():
            case ast.Compare() | ast.BoolOp() | ast.UnaryOp(ast.Not() | ast.Invert()):
                return True
            case ast.BinOp(left, ast.BitAnd() | ast.BitOr(), right):
                pending += [left, right]
    return False


def _position(index: ast.expr) -> int | None:
    match index:
        case ast.Constant(value=int() as position) if position < 2**31:
            return int(position)
        case ast.UnaryOp(ast.USub(), ast.Constant(value=int() as position)) if position < 2**31:
            return -int(position)
    return None


def _bitwise(operator: ast.AST, *operands: Any) -> Any:
    whole = []
    for operand in operands:
        # A missing element has no bits set.
        known = np.fmax(operand, 0.0) + np.fmin(operand, 0.0)
        if np.any(np.floor(known) != known):
            raise InputError("& and | act on the bits of whole numbers", "for conditions write && and ||")
        whole.append(jagged.as_type(known, np.int64))
    return (np.bitwise_and if isinstance(operator, ast.BitAnd) else np.bitwise_or)(*whole) * 1.0


def _chain(operators: list[ast.cmpop], operands: tuple[Any, ...]) -> Any:
    pairs = zip(operators, operands, operands[1:], strict=False)
    return reduce(np.logical_and, (_OPERATORS[type(op)](left, right) for op, left, right in pairs))
