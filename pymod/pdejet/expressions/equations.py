"""Whole equations, in which every name that the data lack is an unknown, unless it looks like a slip."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from difflib import get_close_matches
from typing import TypeVar

from pdejet.expressions.parsing import CONSTANTS, OPERATIONS, Parser
from pdejet.expressions.spelling import Symbols
from pdejet.expressions.tree import FUNCTIONS, Delay, Derivative, Parts, Power, Unknown, alone, inside, leaves

Names = TypeVar("Names", bound=Symbols)
ALIKE = 0.75  # difflib's ratio for one slip in a word of four letters
USUAL_AXES = "txyz"
OTHER_FUNCTIONS = {*dir(math), "ln", "sum", "grad", "div", "laplacian", "diff", "heaviside", "arctan"}
OTHER_FUNCTIONS -= {"e", "gamma", "tau", "pi"}


def read(texts: Sequence[str], data: Names, declared: Collection[str] = ()) -> tuple[Names, list[tuple[Parts, Parts]]]:
    """The data's names with the hidden fields and unknowns added, and the sides of each equation.

    A hidden field has a time derivative on a left-hand side. `declared` names are unknowns, whatever they look like.
    """
    parsers = [Parser(text, data, is_equation=True) for text in texts]
    hidden = dict.fromkeys(name for parser in parsers for name in _hidden(parser, declared))
    symbols = replace(data, fields=(*data.fields, *hidden))
    kinds: dict[str, bool] = {}  # whether each unknown is a function
    for parser in parsers:
        parser.symbols = symbols
        for place, token in enumerate(parser.tokens):
            name, after = token[0], parser.text[token.end() :].lstrip()
            is_called = after.startswith("(")
            if token.lastgroup == "name" and _is_new(parser, name, is_called, declared):
                if name not in declared and (
                    cause := _notation(name, after, symbols) or _slip(name, is_called, symbols)
                ):
                    parser.fail(f"{cause}. If it is an unknown, rename it or give it a guess", place)
                kinds[name] = kinds.get(name, False) or is_called
    unknowns, curves = (tuple(name for name in kinds if kinds[name] == kind) for kind in (False, True))
    symbols, sides = replace(symbols, unknowns=unknowns, curves=curves), []
    for parser in parsers:
        parser.symbols = symbols
        sides.append(parser.sides())
        for name in (name for name in unknowns if name not in declared):
            twin = next((field for field in symbols.fields if field.casefold() == name.casefold()), None)
            if twin and _stands_alone(Unknown(name), sum(sides[-1], ())):
                place = [token[0] for token in parser.tokens].index(name)
                parser.fail(f"{name!r} looks like the field {twin!r}. If it is an unknown, give it a guess", place)
    return symbols, sides


def _hidden(parser: Parser, declared: Collection[str]) -> list[str]:
    symbols, time, found = parser.symbols, re.escape(parser.symbols.axes[0]), []
    for place, token in enumerate(parser.tokens):
        if token[0] == "=" or not symbols.time:
            break
        short = re.fullmatch(rf"(\w+)_(?:{time})+", token[0])
        is_long = re.search(r"\bd\s*\(\s*$", parser.text[: token.start()]) and re.match(
            rf"\s*,\s*{time}\b", parser.text[token.end() :]
        )
        name = short[1] if short else token[0] if is_long and token.lastgroup == "name" else ""
        if name and token[0] not in declared and not (parser.is_taken(name) or parser.is_taken(token[0])):
            if twin := _like(name, symbols.fields, any_case=True):
                parser.fail(f"{name!r} looks like the field {twin!r}. If it is a hidden field, rename it", place)
            found.append(name)
    return found


def _is_new(parser: Parser, name: str, is_called: bool, declared: Collection[str]) -> bool:
    """Not if it begins as a field's derivative does: the parser then reads it, or says what is wrong with it."""
    if parser.is_taken(name) or name in (OPERATIONS if is_called else CONSTANTS) or not name.isidentifier():
        return False
    field, _, suffix = name.rpartition("_")
    return name in declared or not (field in parser.symbols.fields and _is_axes(suffix, parser.symbols))


def _is_axes(text: str, symbols: Symbols) -> bool:
    return text in symbols.axes or (bool(text) and set(text.lower()) <= {*symbols.axes, *USUAL_AXES})


def _like(name: str, known: Collection[str], any_case: bool = False) -> str | None:
    """One that it differs from by a slip. A name that only adds an ending, as `temp0` does, is meant."""
    folded = {candidate.casefold(): candidate for candidate in known}
    if any_case and name.casefold() in folded:
        return folded[name.casefold()]
    long = [
        candidate
        for candidate in folded
        if len(candidate) > 2 and not re.fullmatch(rf"{re.escape(candidate)}(_\w+|\d+)", name.casefold())
    ]
    near = get_close_matches(name.casefold(), long, 1, ALIKE) if len(name) > 2 else []
    return folded[near[0]] if near else None


def _notation(name: str, after: str, symbols: Symbols) -> str | None:
    """Where it begins something that is written otherwise here. `after` is the text that follows it."""
    if name == "e" and after.startswith(("^", "**")):
        return "write a power of e as exp(...)"
    if name[0] == "d" and re.match(rf"/\s*d({'|'.join(map(re.escape, (*symbols.axes, *USUAL_AXES)))})\d?\b", after):
        return f"write a derivative as u_t or d(u, {symbols.axes[0]})"
    return None


def _is_like_function(name: str) -> bool:
    """Ordinary words such as `decay` are near `delay`, so only its own letters count there."""
    is_shuffled = any(sorted(name.casefold()) == sorted(operation) for operation in OPERATIONS if len(operation) > 1)
    return name.casefold() in OTHER_FUNCTIONS or is_shuffled or bool(_like(name, {*FUNCTIONS, "lap"} - {"step", "max"}))


def _slip(name: str, is_called: bool, symbols: Symbols) -> str | None:
    """What the name seems to be meant as."""
    head, _, suffix = name.rpartition("_")
    if is_called and _is_like_function(name):
        return f"{name!r} is not one of the functions {', '.join(OPERATIONS)}"
    if not is_called and name in OPERATIONS and name not in ("d", "step", "max", "min"):
        return f"{name!r} is a function, and needs brackets"
    if any(name == function + field for function in FUNCTIONS for field in symbols.fields):
        return f"{name!r} looks like a function without its brackets"
    if head in symbols.fields and not suffix:
        return f"{name!r} looks like a derivative without its axis"
    if head and _is_axes(suffix, symbols):
        return f"{name!r} looks like a derivative, but there is no field {head!r}, measured or in hidden="
    for field in symbols.fields:
        if name.startswith(field) and (rest := name[len(field) :]) and set(rest) <= set(symbols.axes):
            return f"{name!r} looks like the derivative {field}_{rest}"
    twin = _like(name, [*symbols.fields, *symbols.axes])
    return f"{name!r} looks like {twin!r}" if twin else None


def _stands_alone(unknown: Unknown, parts: Parts) -> bool:
    """Whether it is anywhere a part that holds no field, as a field would be and a coefficient would not."""
    for term, _ in parts:
        if unknown in dict(term) and not any(isinstance(leaf, Derivative | Delay) for leaf in leaves(term)):
            return True
        if any(
            _stands_alone(unknown, f.base.parts if isinstance(f, Power) else inside(f))
            for f, _ in term
            if not isinstance(f, Delay) and unknown in leaves(alone(f))
        ):
            return True
    return False
