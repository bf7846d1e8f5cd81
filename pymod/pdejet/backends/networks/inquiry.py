"""Whether a fit's errors come from the instrument or from a missing term; and whether a term only imitates them.

Equations that differ by one term are compared in the linearised problem, each with its most likely random effects.
"""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial
from itertools import compress
from itertools import product as pairs
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from pdejet.backends.networks.calibration import Joint, spread, with_faults
from pdejet.backends.networks.faults import DRIFT, GAIN, KINDS, OFFSET
from pdejet.backends.networks.objective import State
from pdejet.expressions.tree import ONE, Coordinate, Derivative, Sum, Term, alone, leaves, product
from pdejet.inference import proposals
from pdejet.inference.equation import Equation
from pdejet.inference.evidence import Choices
from pdejet.ops.subsets import best_subsets
from pdejet.problem.columns import Columns
from pdejet.quadratic import Quadratic, definite
from pdejet.tuning import TUNING


class Doubts(NamedTuple):
    """What the best further term, of the library or beyond it, would do. The last two are 0 if it may be chance."""

    addition: float  # what one of the library's gains, over what chance could
    lacking: float  # the share of a left-hand side's mean square that the term would account for
    shifts: Tensor  # of the active coefficients


class Inquiry:
    """Tests of a fitted equation against the library's other terms, and those that it is most likely to lack."""

    def __init__(self, state: State, equation: Equation, choices: Choices) -> None:
        self.choices, setup = choices, state.objective.setup
        library, probes = setup.columns, list(map(partial(_probes, setup.columns), equation.base, equation.mask))
        terms = list(dict.fromkeys([*library.terms, *(term for row in probes for term in row)]))
        columns, more = library.of(terms), (0, len(terms) - len(library.terms))
        base, mask = pad(equation.base, more), pad(equation.mask, more)
        self.equation = Equation(base, mask, equation.stiffness, pad(equation.shrinkage, more))
        probed = torch.tensor([[term in row for term in terms] for row in probes]) & (base == 0)
        wide = State.of(state.parts(), replace(setup, columns=columns), self.equation)
        self.state = wide.with_faults(state.faults) if state.faults else with_faults(wide)
        self.free = probed | pad(choices.allowed, more) | mask
        self.joint, self.active = Joint.at(self.state, self.free), mask[self.free]
        self.best = self.joint.best(self.active)

    def is_shortest(self) -> bool:
        """Whether its terms are worth their price, beside any fewer terms with random effects fitted to them."""
        size, price = int(self.active.sum()), TUNING.term_price * math.log(self.state.objective.samples)
        keep, now = self._among(self.choices.keep).numpy(), self.active.numpy()
        for more in (0, TUNING.largest_fault):
            sizes = self.best.sizes + more * (torch.arange(self.joint.count) % KINDS <= GAIN)
            hessian, descent = self.joint.posterior(self.active, sizes)[0].quadratic
            hessian = definite(hessian)
            gram = Quadratic(hessian, descent).bordered(float(descent @ torch.linalg.solve(hessian, descent)) + 1)
            ranked = best_subsets(gram.numpy(), keep, size, starts=[now])
            if shorter := [items[0] for count, items in ranked.items() if 0 < count < size]:
                other = torch.from_numpy(min(shorter, key=lambda item: item[0] + price * item[1].sum())[1])
                if self.joint.best(other).deviance - self.best.deviance < price * (size - int(other.sum())):
                    return False
        return True

    def doubts(self) -> Doubts:
        listed, places, hopes = self._among(self.choices.allowed), torch.arange(len(self.active)), set()
        complexity = self._among(self.choices.complexity.expand_as(self.choices.base))
        chance = (TUNING.tie + TUNING.doubt_per_factor * complexity).where(listed, TUNING.chance**2)
        for quadratic, among in pairs([self.best.quadratic, self.joint.shared], [listed, ~listed]):
            promised = proposals.gains(quadratic, self.active) * among / chance
            hopes |= {int(promised.argmax())} if promised.any() else set()
        tried = {k: self.joint.best(self.active | (places == k)) for k in sorted(hopes)}
        gains = {k: self.best.deviance - other.deviance for k, other in tried.items()}
        addition = max((gains[k] / float(chance[k]) for k in gains if listed[k]), default=0.0)
        if max(gains.values(), default=0) <= TUNING.chance**2:
            return Doubts(addition, 0.0, 0 * self.best.coefficients[self.active])
        other, gram, base = tried[max(gains, key=gains.__getitem__)], self.state.whole_gram, self.equation.base
        change = other.coefficients - self.best.coefficients
        added = torch.zeros_like(base).masked_scatter(self.free, change * ~self.active)
        lacking = float(((added @ gram * added).sum(1) / (base @ gram * base).sum(1).clamp(min=1e-30)).max())
        return Doubts(addition, lacking, change[self.active])

    def causes(self) -> list[str]:
        """The kinds of random effect that there is evidence of, the largest first."""
        places, numbers = self._places()
        whose = "frame" if np.isfinite(places[0, 0]) else "position"
        names = [f"an offset for each {whose}", f"a gain for each {whose}", "noise that neighbours share"]
        kinds, found = (torch.arange(self.joint.count) % KINDS).clamp(max=DRIFT), []
        squares = spread(self.joint, self.best)
        for kind in squares.argsort(descending=True)[: int((squares > TUNING.visible**2).sum())].tolist():
            sizes = self.best.sizes * (kinds != kind)
            sizes[OFFSET::KINDS] = sizes[OFFSET::KINDS].maximum(sizes[DRIFT::KINDS])  # A drift has a mean too.
            without = self.joint.posterior(self.active, sizes)[0]
            if without.deviance - self.best.deviance > TUNING.tie:
                is_named = kind != DRIFT and whose == "position" and len(places) >= TUNING.fewest_named
                found.append(names[kind] + (self._standing_out(kind, places, numbers) if is_named else ""))
        return found or names[DRIFT:]

    def _among(self, table: Tensor) -> Tensor:
        """The entries of a table (equations, columns) of the library, for the terms that are tested."""
        return pad(table, (0, self.free.shape[1] - table.shape[1]))[self.free]

    def _places(self) -> tuple[np.ndarray, Tensor]:
        """The coordinates and last the field of all ranks' sensors, and which one each amplitude belongs to."""
        setup, whitened = self.state.objective.setup, self.state.objective.measurements.whitened
        assert whitened is not None
        scale, records = setup.columns.scale, whitened.faults.records
        local_places = np.array([[*r.place, r.field] for r in records]).reshape(-1, len(scale.half) + 1)
        parts = setup.ranks.gather(local_places)
        every = np.concatenate(parts)
        keys = np.nan_to_num((every - [*scale.centre, 0]) / [*scale.half, 1]).round(4)  # Patches round differently.
        _, first, numbers = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        numbers = numbers.ravel()[sum(map(len, parts[: setup.ranks.rank])) :][: len(local_places)]
        return every[first], whitened.stacked([torch.tensor(number) for number in numbers], torch.long)

    def _standing_out(self, kind: int, places: np.ndarray, numbers: Tensor) -> str:
        """A remark on the one sensor that is off, if any. With a variance for each, sound sensors get none."""
        joint, columns = self.joint, self.state.objective.setup.columns
        is_kind = (joint.kinds % KINDS == kind) & (joint.hessian.diagonal(dim1=1, dim2=2) > 0)
        apart = replace(
            joint, kinds=(joint.count + numbers).where(is_kind, joint.kinds), count=joint.count + len(places)
        )
        found = apart.best(self.active)
        (first, second), (number, _) = found.sizes[joint.count :].topk(2)
        if not first > max(TUNING.standing_out * float(second), TUNING.least_calibration):
            return ""
        amplitudes = found.amplitudes[is_kind & (numbers == number)]
        total, count = joint.ranks.add(np.array([float(amplitudes.sum()), len(amplitudes)]))
        *place, field = places[number]
        value, names = -total / count, columns.names  # The errors are the fit less the readings.
        where = ", ".join(f"{axis} = {at:.4g}" for axis, at in zip(names.axes[1:], place[1:], strict=True))
        size = f"{abs(value) * columns.scale.spread[int(field)]:.2g}" if kind == OFFSET else f"{abs(value):.0%}"
        of = f" of {names.fields[int(field)]}" if len(names.fields) > 1 else ""
        return f" (the sensor{of} at {where} reads {size} {'high' if value > 0 else 'low'})"


def _probes(columns: Columns, base: Tensor, mask: Tensor) -> list[Term]:
    """Simple terms in the fields of the left-hand side, and the active terms with coefficients that vary."""
    names = columns.names
    active = list(compress(columns.terms, mask.tolist()))
    sides = [leaf for term in compress(columns.terms, (base != 0).tolist()) for leaf in leaves(term)]
    changing = [leaf for leaf in sides if isinstance(leaf, Derivative) and names.axes[0] in leaf.axes]
    fields = [alone(Derivative(field)) for field in names.fields]
    slower = [alone(replace(leaf, axes=leaf.axes[1:])) for leaf in changing if len(set(leaf.axes)) == 1]
    slopes, *bends = (
        [alone(Derivative(leaf.field, (axis,) * order)) for leaf, axis in pairs(changing, names.axes[1:])]
        for order in range(1, TUNING.highest_order + 1)
    )
    centred = [
        alone(Sum(((alone(Coordinate(axis)), 1), (ONE, -float(centre))), f"({axis} - {centre})"))
        for axis, centre in zip(names.axes, columns.scale.centre, strict=True)
    ]
    factors = [*pairs(fields, [*fields, *slopes, *bends[0]]), *pairs(slopes, slopes), *pairs(fields + centred, active)]
    cubes = [alone(Derivative(leaf.field), 3) for leaf in changing]
    plain = [ONE, *fields, *slower, *cubes, *slopes, *(term for row in bends for term in row)]
    return [*plain, *(product([*one, *other]) for one, other in factors)]
