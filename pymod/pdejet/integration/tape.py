"""Arithmetic as a tape for the core: each node is a register, and is computed once however often it is asked for."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from pdejet.ops.integration import FIRST_JET, PLACE, TIME, Block, Op

FIXED, TIMELY, LOCAL = range(3)  # what a node depends on: the parameters alone, the time too, or the place or a jet
TINY = 1e-100  # keeps the slope of a root, and a logarithm, finite
_NUMPY: dict[Op, Callable[..., Any]] = {
    Op.ADD: np.add,
    Op.SUBTRACT: np.subtract,
    Op.MULTIPLY: np.multiply,
    Op.DIVIDE: np.divide,
    Op.MAX: np.maximum,
    Op.POWER: lambda a, b: np.where(a > 0, np.abs(a) ** b, 0),
    Op.NEGATE: lambda a, _: -a,
    Op.STEP: lambda a, _: 1.0 * (a > 0),
    Op.SQRT: lambda a, _: np.sqrt(np.maximum(a, 0)),
    Op.EXP: lambda a, _: np.exp(a),
    Op.LOG: lambda a, _: np.log(a),
    Op.SIN: lambda a, _: np.sin(a),
    Op.COS: lambda a, _: np.cos(a),
    Op.TANH: lambda a, _: np.tanh(a),
}


class Tape:
    """The first nodes are the core's own registers, the jets and the parameters.

    Curve k + 1 is the slope of curve k.
    """

    def __init__(self, jets: int, parameters: int) -> None:
        self.first_parameter, self.leaves = FIRST_JET + jets, FIRST_JET + jets + parameters
        self.steps: list[tuple[int, int, int, int]] = []  # of the nodes after the leaves, as the core takes them
        self.constants: list[float] = []
        self.levels = [TIMELY] * PLACE + [LOCAL] * (1 + jets) + [FIXED] * parameters
        self.inputs = [1 << leaf for leaf in range(self.leaves)]  # a bit for each leaf that a node depends on
        self._nodes: dict[Any, int] = {}
        self._numbers: dict[int, float] = {}
        self.zero, self.one = self.number(0), self.number(1)

    def __len__(self) -> int:
        return len(self.levels)

    def _added(self, key: Any, op: Op, a: int, b: int, operands: Sequence[int]) -> int:
        node = self._nodes[key] = len(self.levels)
        self.steps.append((op, node, a, b))
        self.levels.append(max((self.levels[k] for k in operands), default=FIXED))
        self.inputs.append(self.inputs[operands[0]] | self.inputs[operands[-1]] if operands else 0)
        return node

    def number(self, value: float) -> int:
        if (node := self._nodes.get(value := float(value))) is None:
            node = self._added(value, Op.CONSTANT, len(self.constants), 0, ())
            self.constants.append(value)
            self._numbers[node] = value
        return node

    def curve(self, number: int, at: int) -> int:
        return self._nodes.get(key := (Op.CURVE, at, number)) or self._added(key, Op.CURVE, at, number, [at])

    def __call__(self, op: Op, a: int, b: int | None = None) -> int:
        b = a if b is None else b
        if op in (Op.ADD, Op.MULTIPLY) and (b in (self.zero, self.one) or (a > b and a not in (self.zero, self.one))):
            a, b = b, a
        if a == self.zero and op in (Op.MULTIPLY, Op.DIVIDE):
            return a
        if (a, op) in ((self.zero, Op.ADD), (self.one, Op.MULTIPLY)):
            return b
        if (b, op) in ((self.zero, Op.SUBTRACT), (self.zero, Op.ADD), (self.one, Op.DIVIDE)):
            return a
        if op == Op.DIVIDE and self.levels[a] > self.levels[b]:  # A division takes four times as long as a product.
            return self(Op.MULTIPLY, a, self(op, self.one, b))
        if a in self._numbers and b in self._numbers:
            with np.errstate(all="ignore"):
                return self.number(_NUMPY[op](np.float64(self._numbers[a]), self._numbers[b]))
        return self._nodes.get(key := (op, a, b)) or self._added(key, op, a, b, [a, b])

    def sum(self, nodes: Iterable[int]) -> int:
        """Those that change least often are added first, so that they are added least often."""
        return reduce(lambda a, b: self(Op.ADD, a, b), sorted(nodes, key=self.levels.__getitem__), self.zero)

    def product(self, nodes: Iterable[int]) -> int:
        return reduce(lambda a, b: self(Op.MULTIPLY, a, b), sorted(nodes, key=self.levels.__getitem__), self.one)

    def raised(self, node: int, power: float) -> int:
        if power < 0:
            return self(Op.DIVIDE, self.one, self.raised(node, -power))
        if power % 1 == 0:
            return self.product([node] * int(power))
        return self(Op.SQRT, node) if power == 1 / 2 else self(Op.POWER, node, self.number(power))

    def depends(self, node: int, leaf: int) -> bool:
        return bool(self.inputs[node] >> leaf & 1)

    def needed(self, outputs: Iterable[int]) -> list[int]:
        """The nodes that these are computed from, themselves too, in the order of computing."""
        found, pending = set(), list(outputs)
        while pending:
            if (node := pending.pop()) not in found:
                found.add(node)
                if node >= self.leaves and (step := self.steps[node - self.leaves])[0] != Op.CONSTANT:
                    pending += step[2:3] if step[0] == Op.CURVE else step[2:]
        return sorted(found)

    def slopes(self, outputs: Sequence[int], leaf: int, nodes: Sequence[int] | None = None) -> list[int]:
        """The derivatives of the outputs by a leaf. `nodes` are those that they need, if that is known."""
        found = {leaf: self.one}
        for node in self.needed(outputs) if nodes is None else nodes:
            if node >= self.leaves and self.inputs[node] >> leaf & 1:
                op, _, a, b = self.steps[node - self.leaves]
                found[node] = self._slope(Op(op), node, a, b, found.get(a, self.zero), found.get(b, self.zero))
        return [found.get(node, self.zero) for node in outputs]

    def _slope(self, op: Op, node: int, a: int, b: int, of_a: int, of_b: int) -> int:
        match op:
            case Op.ADD | Op.SUBTRACT | Op.NEGATE:
                return self(op, of_a, of_b)
            case Op.MULTIPLY:
                return self(Op.ADD, self(op, of_a, b), self(op, a, of_b))
            case Op.DIVIDE:
                return self(op, self(Op.SUBTRACT, of_a, self(Op.MULTIPLY, node, of_b)), b)
            case Op.MAX:
                is_first = self(Op.STEP, self(Op.SUBTRACT, a, b))
                return self(Op.ADD, of_b, self(Op.MULTIPLY, is_first, self(Op.SUBTRACT, of_a, of_b)))
            case Op.POWER:
                base = self(Op.MAX, a, self.number(TINY))
                by_base = self.product([of_a, b, self(Op.DIVIDE, node, base)])
                return self(
                    Op.ADD, by_base, self.product([of_b, node, self(Op.LOG, base)]) if of_b != self.zero else of_b
                )
            case Op.SQRT:
                outer = self(Op.DIVIDE, self(Op.STEP, a), self(Op.MAX, self(Op.ADD, node, node), self.number(TINY)))
            case Op.EXP:
                outer = node
            case Op.LOG:
                outer = self.raised(a, -1)
            case Op.SIN:
                outer = self(Op.COS, a)
            case Op.COS:
                outer = self(Op.NEGATE, self(Op.SIN, a))
            case Op.TANH:
                outer = self(Op.SUBTRACT, self.one, self.raised(node, 2))
            case Op.CURVE:
                outer = self.curve(b + 1, a)
            case _:
                outer = self.zero
        return self(Op.MULTIPLY, outer, of_a)

    def instructions(self, nodes: Iterable[int], level: int) -> np.ndarray:
        steps = [self.steps[node - self.leaves] for node in nodes if node >= self.leaves and self.levels[node] == level]
        return np.array(steps, np.int32).reshape(-1, 4)

    def block(self, outputs: Sequence[int], has_slopes: bool = False) -> Block:
        """The program for these outputs; if it `has_slopes`, with their derivatives by the jets and the time."""
        nodes, slopes = self.needed(outputs), []
        jets = [node - FIRST_JET for node in nodes if FIRST_JET <= node < self.first_parameter]
        if has_slopes:
            by_jet = {jet: self.slopes(outputs, FIRST_JET + jet, nodes) for jet in jets}
            slopes = [(k, jet, node) for jet in jets for k, node in enumerate(by_jet[jet]) if node != self.zero]
            outputs = [*outputs, *self.slopes(outputs, TIME, nodes)]
            nodes = self.needed([*outputs, *(node for _, _, node in slopes)])
        tapes = self.instructions(nodes, TIMELY), self.instructions(nodes, LOCAL)
        return Block(np.array(jets, np.int32), *tapes, np.array(outputs), np.array(slopes, np.int32).reshape(-1, 3))

    @np.errstate(all="ignore")
    def evaluated(self, outputs: Sequence[int], parameters: np.ndarray, places: Any = 0.0) -> np.ndarray:
        """(..., outputs), for nodes that depend on the parameters (..., parameters) and the places (...) alone."""
        values: dict[int, Any] = {}
        for node in self.needed(outputs):
            if node == PLACE:
                values[node] = places
            elif node < self.leaves:
                values[node] = parameters[..., node - self.first_parameter]
            else:
                op, _, a, b = self.steps[node - self.leaves]
                values[node] = self._numbers[node] if op == Op.CONSTANT else _NUMPY[Op(op)](values[a], values[b])
        found = np.empty((*np.broadcast_shapes(parameters.shape[:-1], np.shape(places)), len(outputs)))
        for k, node in enumerate(outputs):
            found[..., k] = values[node]
        return found
