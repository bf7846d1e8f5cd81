"""The unknowns of a library: those that its terms hold, and the profiles of its coefficients."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from pdejet.expressions.curves import Cosines
from pdejet.expressions.tree import ONE, Coordinate, Term, Unknown, alone, unknowns_in
from pdejet.problem import scales
from pdejet.problem.columns import Frame
from pdejet.problem.parameterisation import Entry, Shape, Span, Unknowns
from pdejet.problem.terms import Names
from pdejet.tuning import TUNING

Starts = Mapping[str, tuple[float, float, float]]  # each unknown's guess and bounds


def basis_for(uses: Sequence[Sequence[str]], ranges: Mapping[str, Span], refinements: int = 0) -> Cosines:
    """The basis of a function that is applied to each of these lists of coordinates and fields.

    Each refinement gives it about four times the modes.
    """
    if len(uses[0]) > len(TUNING.curve_modes) or any(len(set(arguments)) < len(arguments) for arguments in uses):
        raise ValueError(
            f"A function of {', '.join(uses[0])} cannot be fitted. Give it up to three different arguments."
        )
    if flat := [name for arguments in uses for name in arguments if np.ptp(ranges.get(name, 0)) == 0]:
        raise ValueError(f"A function of {flat[0]!r} cannot be fitted, since the data have no range of it.")
    ends = np.array([[ranges[name] for name in arguments] for arguments in uses])
    low, high = tuple(ends[..., 0].min(0).tolist()), tuple(ends[..., 1].max(0).tolist())
    highest = TUNING.curve_modes[len(low) - 1] * TUNING.backoff ** (refinements / len(low))
    return Cosines(tuple(uses[0]), low, high, round(highest))


def entries_of(
    free: Mapping[str, Sequence[Term]],
    varying: Sequence[Sequence[str]],
    names: Names,
    scale: Frame,
    ranges: Mapping[str, Span],
    starts: Starts,
) -> tuple[list[Entry], Unknowns | None]:
    """Where terms hold unknowns or may vary: an unknown for each coefficient, and for each mode of its profile.

    `free` has the terms of each left-hand side whose coefficients are not known.
    """
    every, guess = (
        tuple((term, 1.0) for row in free.values() for term in row),
        {name: start[0] for name, start in starts.items()},
    )
    if not (names.unknowns or any(varying)):
        return [], None
    if unused := set(names.unknowns) - {name for term, _ in every for name in unknowns_in(term)}:
        raise ValueError(f"The unknown {min(unused)!r} is in no term. Add a term with it to extra.")
    sizes = scales.typical([(part,) for part in every], names, scale, guess)
    unknowns = Unknowns(
        sizes,
        guess,
        dict.fromkeys(scales.lags(every), (0.0, np.inf)) | {name: start[1:] for name, start in starts.items()},
        scales.places(every, ranges),
        scales.phases(every),
    )
    entries = []
    for e, ((side, row), along) in enumerate(zip(free.items(), varying, strict=True)):
        if strange := [name for name in along if name not in names.axes]:
            raise ValueError(f"varying names {strange[0]!r}, but the coordinates are {list(names.axes)}.")
        basis = basis_for([[axis for axis in names.axes if axis in along]], ranges) if along else None
        modes = basis.terms([*map(Coordinate, basis.arguments)]) if basis else [ONE]
        for term in row:
            label = f"{side}: {names.spell(term)}"
            weights = [label, *(f"{label}#{j}" for j in range(1, len(modes)))]
            entries += [Entry(e, 1, alone(Unknown(w)), term | mode) for w, mode in zip(weights, modes, strict=True)]
            unknowns.shapes |= {label: Shape(basis, weights)} if basis else {}
    return entries, unknowns
