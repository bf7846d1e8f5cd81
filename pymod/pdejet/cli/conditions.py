"""From `--initial`, `--input` and `--boundary` to the keywords of `simulate` and `validate`."""

from __future__ import annotations

import re
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

KINDS = ("periodic", "zero-flux", "data")
EXAMPLES = {
    "initial": "--initial FIELD=EXPRESSION",
    "inputs": "--input FIELD=EXPRESSION",
    "boundary": "--boundary zero-flux, or by edge, --boundary x-=0",
    "box": "--box x=0:5",
    "geometry": "--geometry flat, or --unit theta=deg for an angle in degrees",
    "hidden": "--hidden p",
}


def in_the_shell(message: str, options: Namespace) -> str:
    """To add to an error whose remedy is only in Python's words, if the command has the option."""
    added = ""
    for keyword, example in EXAMPLES.items():
        option = example.split()[0]
        if re.search(rf"\b{keyword}=", message) and option not in message and option.lstrip("-") in options:
            added += f" In the shell: {example}."
    return added


def conditions(options: Namespace, result: Any) -> dict[str, Any]:
    from pdejet.expressions.formulas import formula
    from pdejet.expressions.tree import Delay, factors_in

    axes, space = result.names.axes, result.names.space
    equations = result.numeric_equations()
    has_past = any(isinstance(factor, Delay) for left, right in equations for factor in factors_in(left + right))
    return {
        "initial": {name: formula(text, axes if has_past else space) for name, text in options.initial} or None,
        "inputs": {name: formula(text, axes) for name, text in options.input} or None,
        "boundary": _boundary(options.boundary, axes, space) if options.boundary else None,
    }


def _boundary(given: Sequence[str], axes: Sequence[str], space: Sequence[str]) -> Any:
    """Each is a condition for all edges, or EDGE[:FIELD][:slope]=CONDITION."""
    from pdejet.expressions.formulas import formula

    found: dict[str, Any] = {}
    for text in sorted(given, key=lambda condition: "=" in condition):
        place, _, value = (side.strip() for side in text.rpartition("="))
        if not place and value not in KINDS:
            raise ValueError(f"--boundary takes {', '.join(KINDS)}, or an edge's value as in x-=0, not {text!r}.")
        if not space:
            raise ValueError("This equation has no space, and so no boundary. Leave --boundary out.")
        for *path, last in [place.split(":")] if place else [[axis] for axis in space]:
            within = found
            for key in path:
                within[key] = within[key] if isinstance(within.get(key), dict) else {}
                within = within[key]
            within[last] = value if value in KINDS else formula(value, axes)
    return found
