"""Which kind of problem a model's text states."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from pdejet.data.container import Data
from pdejet.expressions.statements import definitions, driven, statements, written_out
from pdejet.problem.posed import Given


def plain_equations(texts: Sequence[str], data: Data, given: Given) -> list[str] | None:
    """The equations with their named expressions and given numbers written out, if that is all that the model has.

    Any back end takes those. It is None if there are conditions, observations or anything else that needs shooting.
    """
    axes, found = list(data.coords), statements(texts, list(data.coords), data.fields)
    named = definitions(found, axes)
    equations = [written_out(item.equalities[0], named, axes) for item in found if item.kind == "equation"]
    is_posed = any(item.kind not in ("equation", "definition") or item.is_open for item in found)
    is_posed |= any(name in data.fields for name in named) and bool(equations)
    is_posed |= any(len(set(listed)) > 1 or isinstance(listed[0], str) for listed in given.values())
    if len(axes) == 2:
        is_posed |= any(driven(text.partition("=")[0], axes) - set(data.fields) for text in equations)
    if len(axes) == 1:  # Splines have no knot where a step turns.
        is_posed |= any(re.search(r"\bstep\s*\(", text) for text in equations)
    if is_posed:
        return None
    numbers: Mapping[str, Any] = {name: repr(listed[0]) for name, listed in given.items()}
    if unused := [name for name in given if all(written_out(text, {name: ""}, axes) == text for text in equations)]:
        raise ValueError(f"given names {unused[0]!r}, which the model does not have. Check the spelling.")
    return [written_out(text, numbers, ()) for text in equations] or [item.text for item in found]
