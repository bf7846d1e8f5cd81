"""A spline of the fields on a lattice, for a result to keep. A Wiener filter takes the noise out of its modes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import pairwise, product

import numpy as np
import torch
from scipy.interpolate import BSpline
from scipy.linalg import eigh
from scipy.sparse.linalg import LinearOperator, cg
from torch import Tensor

from pdejet import ops
from pdejet.backends.splines.space.mesh import ROUGHNESS_ORDER, SplineAxis
from pdejet.backends.weak.axis import along, b_splines
from pdejet.backends.weak.filling import passed
from pdejet.backends.weak.resolution import MOST_MODES
from pdejet.backends.weak.tiling import whole_of
from pdejet.data.lattice import Lattice
from pdejet.problem.blur import of_modes
from pdejet.problem.columns import Frame
from pdejet.results.surface import Piece, Splines
from pdejet.tuning import TUNING

RIDGE = 1e-9  # of the roughness, which holds the B-splines that no sample does
DECIMALS = 9  # to which the places on two axes, from −1 to 1, must agree for them to share their modes


@torch.inference_mode(False)
@ops.sharing_cores()
def pieces(lattice: Lattice, scale: Frame, widths: np.ndarray) -> list[Piece]:
    """One for each box of a size that its dense modes allow. Neighbours share the samples on their edges."""
    whole = whole_of(lattice, scale)
    visible, shape = whole.spectrum.visible + ROUGHNESS_ORDER, np.array(lattice.shape)
    factors = (shape // (TUNING.oversampling * TUNING.finer * visible)).clip(1).astype(int)
    tables = whole.values, np.zeros_like(whole.values) + (0 if whole.holes is None else whole.holes)
    lattice, empty = (replace(lattice, values=v, weights=None, offsets=None).binned(factors.tolist()) for v in tables)
    holes = empty.values > 0
    tiles, modes, found = -(-visible // MOST_MODES), cache(_modes), []
    counts = np.ceil(TUNING.finer * visible / tiles).astype(int).tolist()
    cuts = [pairwise(np.linspace(0, size - 1, n + 1).astype(int)) for size, n in zip(lattice.shape, tiles, strict=True)]
    for box in product(*cuts):
        part = lattice[at := tuple(slice(low, high + 1) for low, high in box)]
        low, high = (np.array([x[end] for x in part.axes]) for end in (0, -1))
        frame = Frame(low / 2 + high / 2, high / 2 - low / 2, np.zeros_like(scale.shift), scale.spread)
        places = zip(part.axes, part.blur, frame.centre, frame.half, strict=True)
        keys = [np.round([(x - centre) / half, blur / half**2], DECIMALS).tobytes() for x, blur, centre, half in places]
        axes, analyses, syntheses = zip(*map(modes, keys, counts, widths / frame.half), strict=True)
        mean = part.values.mean(tuple(range(1, part.values.ndim)), keepdims=True)
        amplitudes = _filtered(part.values - mean, holes[:, *at], analyses, whole.spectrum.variances / factors.prod())
        coefficients = along(syntheses, torch.from_numpy(amplitudes)) + torch.from_numpy(mean)
        spline = Splines([axis.knots for axis in axes], [axis.degree for axis in axes])
        found.append(Piece(frame, spline, coefficients.movedim(0, -1).contiguous()))
    return found


def _filtered(values: np.ndarray, holes: np.ndarray, analyses: Sequence[Tensor], noise: np.ndarray) -> np.ndarray:
    """The amplitudes of the modes, without their noise. A hole is bridged by the values that are likeliest under the
    spectrum, which is then estimated anew: a rough filling would raise it everywhere."""

    def analysed(table: np.ndarray) -> np.ndarray:
        return along(analyses, torch.from_numpy(table)).numpy()

    def unexplained(table: np.ndarray) -> np.ndarray:
        return (table - along([matrix.T for matrix in analyses], torch.from_numpy(shares * analysed(table))).numpy())[
            holes
        ]

    def placed(inside: np.ndarray) -> np.ndarray:
        table = np.zeros_like(values)
        table[holes] = inside
        return table

    for _ in range(TUNING.few_rounds if holes.any() else 0):
        shares = passed(np.square(analysed(values)), noise)
        system = LinearOperator((holes.sum(),) * 2, lambda inside: unexplained(placed(inside)), dtype=float)
        values = values - placed(cg(system, unexplained(values), rtol=TUNING.slight, maxiter=TUNING.most_steps)[0])
    return analysed(values) * passed(np.square(analysed(values)), noise)


def _modes(key: bytes, pieces: int, width: float) -> tuple[SplineAxis, Tensor, Tensor]:
    """For an axis' places and blur: the splines that are orthonormal over them, the smoothest first. Returns what takes
    samples to the amplitudes of those, and amplitudes to the coefficients of B-splines, without a window's blur."""
    x, blur = np.frombuffer(key).reshape(2, -1)
    degree = min(TUNING.least_degree, len(x) - 1)
    shares = np.linspace(0, len(x) - 1, min(pieces, len(x) - degree) + 1)
    axis = SplineAxis(np.interp(shares, np.arange(len(x)), x), degree)
    values, _, bends = b_splines(axis.edges, degree, x, 2)
    design, rows = values + blur / 2 * bends, axis.differences
    differences = np.zeros((len(rows), axis.size))
    np.put_along_axis(differences, np.arange(len(rows))[:, None] + np.arange(rows.shape[1]), rows, 1)
    roughness = differences.T @ differences
    vectors = eigh(roughness, design @ design.T + RIDGE * roughness)[1]
    sharp = vectors @ of_modes(BSpline(axis.knots, vectors, degree), x, width)[1] if width else vectors
    return axis, torch.from_numpy(vectors.T @ design), torch.from_numpy(np.ascontiguousarray(sharp))
