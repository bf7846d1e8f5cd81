"""From text to a term, or to the two sides of an equation. The text is never evaluated.

Python's parser sees only the text's shape: each token gets a cell of one width, with `n` for any name or number and
`**` for `^`. So a field may be called `lambda`, `µ` or `re(u)`, and a node's column says which token it is.
"""

from __future__ import annotations

import ast
import math
import re
from collections.abc import Iterable
from typing import NoReturn

from pdejet.expressions.calculus import NoDerivative, differential
from pdejet.expressions.spelling import Symbols
from pdejet.expressions.tree import (
    FUNCTIONS,
    ONE,
    Applied,
    Call,
    Coordinate,
    Custom,
    Delay,
    Derivative,
    Factor,
    Parts,
    Power,
    Sum,
    Term,
    Unknown,
    alone,
    factors_in,
    grouped,
    inside,
    is_constant,
    is_plain,
    leaves,
    merged,
    product,
    sole,
    times,
)

LONGEST_TEXT = 300
LONGEST_EQUATION = 600
DEEPEST_BRACKETS = 20
HIGHEST_POWER = 12
HIGHEST_AXIS_ORDER = 12
CONSTANTS = {"pi": math.pi, "π": math.pi}
OPERATIONS = (*FUNCTIONS, "min", "d", "lap", "delay")
_CELL = 3
_NAME = r"[\w\u0300-\u036f]+"  # with combining accents
_COMPLEX = rf"(?:re|im)\s*\(\s*{_NAME}\s*\)(?:\s*_\w*)?"
TOKEN = re.compile(rf"(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)|(?P<name>{_COMPLEX}|{_NAME})|\*\*|\S")
_OPERATORS = {"^": "**", "·": "*", "−": "-"} | {sign: sign for sign in ("**", *"+-*/(),")}


def parse(text: str, symbols: Symbols) -> Term:
    if not isinstance(text, str):
        raise TypeError(f"A term must be text such as 'u*u_x', not {text!r}. Pass functions in functions=.")
    if len(text) > LONGEST_TEXT:
        raise ValueError(f"A term is {len(text)} characters long; the limit is {LONGEST_TEXT}.")
    return Parser(text, symbols).whole()


def is_sum(text: str) -> bool:
    """Whether a term's text needs brackets after a coefficient: it has a sign that no bracket or operator holds."""
    depth, before = 0, ""
    for token in TOKEN.finditer(text):
        shape = _OPERATORS.get(token[0], "n")
        if shape in "+-" and not depth and before not in ("*", "/", "**"):
            return True
        depth, before = depth + (shape == "(") - (shape == ")"), shape
    return False


class Parser:
    def __init__(self, text: str, symbols: Symbols, is_equation: bool = False) -> None:
        self.text, self.symbols, self.is_equation = re.sub(r"\s", " ", text).strip(), symbols, is_equation
        self.tokens = list(TOKEN.finditer(self.text))

    def fail(self, cause: str, where: ast.expr | int) -> NoReturn:
        """`where` is a node, or the number of a token."""
        first, last = (
            (where, where)
            if isinstance(where, int)
            else (where.col_offset // _CELL, (where.end_col_offset or 0) // _CELL)
        )
        spans = [token.span() for token in self.tokens[first : last + 1]] or [(len(self.text), len(self.text) + 1)]
        kind, example = "term", "A term is an expression such as u^2*u_x, sin(u), u*(1 - u) or d(u^2, x), of"
        if self.is_equation:
            kind, example = "equation", "An equation such as u_t = D*u_xx + r*u*(1 - u/K) holds unknowns,"
        raise ValueError(
            f"Cannot read the {kind} {self.text!r}: {cause}.\n\n    {self.text}\n"
            f"    {' ' * spans[0][0]}{'^' * (spans[-1][1] - spans[0][0])}\n\n{example} the fields "
            f"{list(self.symbols.fields)}, their derivatives, and the coordinates {list(self.symbols.axes)}."
        ) from None

    def sides(self) -> tuple[Parts, Parts]:
        signs = [place for place, token in enumerate(self.tokens) if token[0] == "="]
        if len(signs) != 1:
            self.fail("it needs exactly one =", signs[1] if signs else len(self.tokens))
        if not isinstance(tree := self.tree(), ast.Compare):
            self.fail("the = must stand outside all brackets", signs[0])
        left, right = self.read(tree.left), self.read(tree.comparators[0])
        self.check_orders(left + right, tree)
        return left, right

    def check_orders(self, parts: Parts, tree: ast.expr) -> None:
        for leaf in leaves(alone(Sum(parts))):
            if isinstance(leaf, Derivative) and any(leaf.axes.count(axis) > HIGHEST_AXIS_ORDER for axis in leaf.axes):
                self.fail(f"the highest order allowed along an axis is {HIGHEST_AXIS_ORDER}", tree)

    def whole(self) -> Term:
        tree = self.tree()
        parts = self.read(tree)
        term, weight = grouped(parts)
        if not weight:
            self.fail("it is zero", tree)
        self.check_orders(parts, tree)
        if not is_plain(term):
            return alone(Sum(parts, self.text))
        if weight != 1:
            self.fail("it has a coefficient; leave that out, or give it in known=", tree)
        return term

    def tree(self) -> ast.expr:
        shapes = [""]
        opened: list[int] = []
        for place, token in enumerate(self.tokens):
            equals = "==" if self.is_equation and token[0] == "=" else ""
            shape = "n" if token.lastgroup else _OPERATORS.get(token[0], equals)
            if shape == "n" and shapes[-1] in ("n", ")"):
                self.fail(f"unexpected {token[0]!r}; put an operator such as * before it", place)
            if not shape or (shape in ",)" and not opened):
                hint = "; write a derivative as u_t" if token[0] in "'∂" else ""
                self.fail(f"unexpected {token[0]!r}{hint}", place)
            opened = [*opened, place] if shape == "(" else opened[:-1] if shape == ")" else opened
            if len(opened) > DEEPEST_BRACKETS:
                self.fail(f"brackets may be {DEEPEST_BRACKETS} deep at most", place)
            shapes.append(shape)
        if opened:
            self.fail("it ends too soon; close this bracket", opened[-1])
        if shapes[-1] not in ("n", ")"):
            self.fail("it ends too soon", len(self.tokens))
        try:
            tree = ast.parse("".join(shape.ljust(_CELL) for shape in shapes[1:]), mode="eval").body
        except SyntaxError as error:
            place = min(max((error.offset or 0) - 1, 0) // _CELL, len(self.tokens) - 1)
            self.fail(f"unexpected {self.tokens[place][0]!r}", place)
        self.check_nesting(tree)
        return tree

    def check_nesting(self, tree: ast.expr) -> None:
        """Signs and powers nest without brackets, as in --u and a^b^c."""
        pending = [(tree, 0)]
        while pending:
            node, depth = pending.pop()
            depth += isinstance(node, ast.UnaryOp) or isinstance(getattr(node, "op", None), ast.Pow)
            if depth > DEEPEST_BRACKETS:
                self.fail(f"signs and powers may be {DEEPEST_BRACKETS} deep at most", node)
            pending += [(child, depth) for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]

    def token(self, node: ast.expr) -> re.Match[str]:
        return self.tokens[node.col_offset // _CELL]

    def read(self, node: ast.expr, is_factor: bool = False) -> Parts:
        """The powers of a factor are checked only once its product has merged them."""
        try:
            parts = merged(self.parts(node))
        except NoDerivative as error:
            self.fail(str(error), node)
        except OverflowError:
            parts = ((ONE, math.inf),)
        if not all(math.isfinite(weight) for _, weight in parts):
            self.fail("a number is too large", node)
        if not is_factor and not all(abs(power) <= HIGHEST_POWER for term, _ in parts for _, power in term):
            self.fail(f"the highest power allowed is {HIGHEST_POWER}", node)
        return parts

    def parts(self, node: ast.expr) -> Parts:
        match node:
            case ast.Name() if self.token(node).lastgroup == "number":
                return ((ONE, float(self.token(node)[0])),)
            case ast.Name() if self.token(node)[0] in CONSTANTS and not self.is_taken(self.token(node)[0]):
                return ((ONE, CONSTANTS[self.token(node)[0]]),)
            case ast.Name():
                return ((alone(self.named(node)), 1),)
            case ast.UnaryOp(sign, operand):
                return times(self.read(operand), ONE, -1 if isinstance(sign, ast.USub) else 1)
            case ast.BinOp(left, ast.Add() | ast.Sub() as sign, right):
                return self.read(left) + times(self.read(right), ONE, -1 if isinstance(sign, ast.Sub) else 1)
            case ast.BinOp(left, ast.Mult() | ast.Div() as sign, right):
                first, second = grouped(self.read(left, is_factor=True)), self.read(right, is_factor=True)
                return times((first,), *self.raised(second, -1 if isinstance(sign, ast.Div) else 1, right))
            case ast.BinOp(left, ast.Pow(), right):
                term, power = grouped(exponent := self.read(right))
                if term and not any(isinstance(leaf, Unknown | Applied) for leaf in leaves(term)):
                    self.fail("this power is no number; write a^b as exp(b*log(a))", right)
                if not term:
                    return (self.raised(self.read(left), power, left),)
                base = self.read(left)
                if all(not base_term and weight < 0 for base_term, weight in base):
                    self.fail("only a positive number has an unknown power", left)
                return ((alone(Power(Sum(base), Sum(exponent))), 1),)
            case ast.Call(ast.Name() as function, arguments, []) if self.token(function).lastgroup == "name":
                return self.call(function, arguments)
            case ast.Call(_, _, []):
                self.fail("only a function takes brackets; put * before them", node)
        return self.fail("this is no expression", node)

    def raised(self, parts: Parts, power: float, node: ast.expr) -> tuple[Term, float]:
        term, weight = grouped(parts)
        if not weight and power < 0:
            self.fail("it divides by zero", node)
        if power != int(power):
            if weight < 0 and not term:
                self.fail("a negative number has no such power", node)
            if term and (weight < 0 or not sole(term)):  # (u^2)^0.5 is not u.
                return alone(Sum(parts), power), 1
        return product((factor, exponent * power) for factor, exponent in term), weight**power

    def is_taken(self, name: str) -> bool:
        symbols = self.symbols
        return name in (*symbols.axes, *symbols.fields, *symbols.custom, *symbols.unknowns, *symbols.curves)

    def named(self, node: ast.expr) -> Factor:
        name = self.token(node)[0].replace(" ", "")
        if name in self.symbols.fields:
            return Derivative(name)
        if name in self.symbols.axes:
            return Coordinate(name)
        if name in self.symbols.custom:
            return Custom(name)
        if name in self.symbols.unknowns:
            return Unknown(name)
        if name in self.symbols.curves:
            self.fail(f"{name!r} is a function elsewhere; give it its arguments here too", node)
        if re.search("[²³⁴-⁹]", name):
            self.fail("write a power with ^", node)
        field, _, suffix = name.rpartition("_")
        if field not in self.symbols.fields:
            self.fail(f"there is no field {name if name.endswith(')') else field or name!r}", node)
        is_one = suffix in self.symbols.axes and not set(suffix) <= set(self.symbols.axes)
        return Derivative(field).along(*self.axes([suffix] if is_one else suffix, node))

    def axes(self, names: Iterable[str], node: ast.expr) -> Iterable[str]:
        for name in names:
            if name not in self.symbols.axes:
                self.fail(f"there is no coordinate {name!r}", node)
        return names

    def call(self, function: ast.expr, arguments: list[ast.expr]) -> Parts:
        name = self.token(function)[0]
        if name in self.symbols.curves:
            if not arguments:
                self.fail(f"the unknown function {name} needs arguments", function)
            return ((alone(Applied(name, tuple(self.variable(name, argument) for argument in arguments))), 1),)
        if name not in OPERATIONS and name.partition("_")[0] in (*self.symbols.fields, *self.symbols.axes):
            self.fail(f"{name!r} takes no arguments; for a product, put * before the bracket", function)
        if name not in OPERATIONS:
            self.fail(f"{name!r} is not one of the functions {', '.join(OPERATIONS)}", function)
        if name == "delay":
            return ((alone(self.delay(function, arguments)), 1),)
        if name in ("max", "min"):
            return self.extreme(function, arguments, 1 if name == "max" else -1)
        if not arguments or (name != "d" and len(arguments) > 1):
            self.fail(f"{name} takes one expression" + (", and then its axes" if name == "d" else ""), function)
        inner = self.read(arguments[0])
        term, weight = grouped(inner)
        if not weight:
            self.fail("it is zero", arguments[0])
        if name in FUNCTIONS:
            return ((alone(Call(name, weight, term)), 1),)
        if name == "lap":
            along = self.laplacian(function)
        else:
            along = (tuple(sorted(map(self.axis, arguments[1:]))),)
            if isinstance(jet := sole(term), Derivative) and weight == 1:
                return ((alone(jet.along(*along[0])), 1),)
            if not along[0]:
                self.fail("d needs axes after its expression, as in d(u^2, x)", function)
        jumps = (inside(f) for f in factors_in(inner) if isinstance(f, Call) and f.function == "step")
        if any(differential(argument, along, self.symbols).parts for argument in jumps):
            self.fail("a step has no derivative where it turns. Give it a width, as in tanh(a/0.01)", function)
        factor = differential(inner, along, self.symbols)
        return ((alone(factor), 1),) if factor.parts else ()

    def laplacian(self, function: ast.expr) -> tuple[tuple[str, ...], ...]:
        """As `Differential.along`."""
        symbols = self.symbols
        if not (space := set(symbols.metric.lengths)):
            self.fail("lap needs a space axis, and the data have only time", function)
        if symbols.geometry is None:
            self.fail("lap needs to know what r is a radius of; give geometry as polar, spherical or flat", function)
        if symbols.geometry == "spherical" and {"lon", "phi"} & space and not {"lat", "theta"} & space:
            self.fail("lap needs the latitude as a coordinate; write out its derivatives instead", function)
        return () if symbols.is_curved else tuple((axis, axis) for axis in symbols.metric.lengths)

    def extreme(self, function: ast.expr, arguments: list[ast.expr], sign: int) -> Parts:
        """The larger of two, or with `sign` −1 the smaller: the second, and what the first exceeds it by."""
        if len(arguments) != 2:
            self.fail(f"{self.token(function)[0]} takes two expressions", function)
        first, second = map(self.read, arguments)
        term, weight = grouped(merged(times(first, ONE, sign) + times(second, ONE, -sign)))
        return (*second, (alone(Call("max", weight, term)), sign)) if weight else second

    def single(self, node: ast.expr) -> Factor | None:
        term, weight = grouped(self.read(node))
        return sole(term) if weight == 1 else None

    def variable(self, function: str, node: ast.expr) -> Coordinate | Derivative:
        if not isinstance(factor := self.single(node), Coordinate | Derivative) or getattr(factor, "axes", False):
            self.fail(f"the unknown function {function} takes only coordinates and fields; for a product, put *", node)
        return factor

    def delay(self, function: ast.expr, arguments: list[ast.expr]) -> Delay:
        if len(self.symbols.axes) > 1:
            self.fail("delay needs data whose only coordinate is time", function)
        if len(arguments) != 2 or not isinstance(jet := self.single(arguments[0]), Derivative):
            self.fail("delay takes a field and a lag, as in delay(u, tau)", function)
        lag = Sum(self.read(arguments[1]))
        if not is_constant(lag) or (not any(term for term, _ in lag.parts) and grouped(lag.parts)[1] <= 0):
            self.fail("a lag must be a positive number, or made of unknown numbers", arguments[1])
        return Delay(jet, lag)

    def axis(self, node: ast.expr) -> str:
        if not isinstance(node, ast.Name):
            self.fail("this should be the name of an axis", node)
        (name,) = self.axes([self.token(node)[0]], node)
        return name
