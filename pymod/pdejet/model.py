"""A surrogate, a library and a constraint, joined by the paper's loss."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from pdejet import ops
from pdejet.bayes import SparseBayes
from pdejet.constraints import Constraint, GradientDescent, LeastSquares, checked_constraint
from pdejet.data.container import Data
from pdejet.data.samples import Samples, check_draw
from pdejet.ops._backend import is_tracing
from pdejet.ops._loss import FusedLoss, MixOf, Regression
from pdejet.problem.columns import Frame
from pdejet.problem.problem import Libraries, Problem, experiments, require_few
from pdejet.problem.terms import Equations
from pdejet.ranks import Ranks
from pdejet.surrogates.derivatives import compiled_form, is_compiled, jets, prepare
from pdejet.surrogates.networks import MLP

Share = tuple[float, float]
Pooling = Callable[[Tensor], Tensor] | None
ALL = (0.0, 1.0)


class Losses(NamedTuple):
    """The parts of the loss, in scaled units. Each is summed over the fields or equations."""

    data: Tensor  # mean (u − û)²
    equation: Tensor  # mean (û_t − Θξ)², and the constraint's penalty


class ExperimentModel(nn.Module):
    """One surrogate and its samples. Each equation's residual is one more output, whose wanted value is 0."""

    points: Tensor  # (count, axes), as the network sees them
    wanted: Tensor  # (equations + fields, count), in the units of the rows
    roots: Tensor | None  # like wanted: the root of each weight, or None where all are 1
    gain: Tensor
    offset: Tensor

    def __init__(self, surrogate: nn.Module, samples: Samples, frame: Frame, problem: Problem, ranks: Ranks) -> None:
        super().__init__()
        self.surrogate, self.frame, self.columns = surrogate, frame, problem.columns
        dtype = next(surrogate.parameters(), torch.empty(0)).dtype
        gain, offset = self.columns.conversion(frame)
        weights = samples.inverse_sigma**2
        count, *totals = ranks.add(np.array([len(weights), *weights.sum(0)]))
        weights *= count / np.maximum(totals, 1e-300)
        above = (len(problem.lhs), 0), (0, 0)
        for name, tensor in {
            "points": frame.inputs(samples.points, dtype),
            "wanted": torch.from_numpy(np.pad(np.nan_to_num(samples.values / self.columns.scale.spread).T, above)),
            "roots": None
            if (weights == 1).all()
            else torch.from_numpy(np.pad(weights.T**0.5, above, constant_values=1)),
            "gain": gain,
            "offset": offset,
        }.items():
            self.register_buffer(name, None if tensor is None else tensor.to(dtype).contiguous(), persistent=False)

    def rows(self, share: Share) -> Tensor:
        """The rows that the library's terms are products of."""
        points = self._part(self.points, share, 0)
        surrogate_jets = jets(self.surrogate, points, self.columns.orders)
        return self.columns.rows(surrogate_jets, (self.gain, self.offset), points, self.frame)

    def weighted(self, outputs: Tensor, share: Share) -> tuple[Tensor, Tensor]:
        """The outputs and their wanted values, both times the root of their weights."""
        wanted, roots = self._measured(share)
        return (outputs, wanted) if roots is None else (outputs * roots, wanted * roots)

    def fused_loss(self, share: Share, factors: Tensor, columns: int, mix_of: MixOf) -> Tensor | None:
        """The `FusedLoss` of these samples, or None unless every row is a jet from the compiled core."""
        if self.columns.is_computed or (form := compiled_form(self.surrogate)) is None:
            return None
        weights, widths, activation = form
        network = self._part(self.points, share, 0), widths, activation, self.columns.orders
        regression = Regression(self.gain, self.offset, factors, columns, mix_of, *self._measured(share))
        return FusedLoss.apply(weights, network, regression)

    def _measured(self, share: Share) -> tuple[Tensor, Tensor | None]:
        return self._part(self.wanted, share, 1), None if self.roots is None else self._part(self.roots, share, 1)

    def _part(self, tensor: Tensor, share: Share, dim: int) -> Tensor:
        if share == ALL:
            return tensor
        start, stop = (round(end * tensor.shape[dim]) for end in share)
        return tensor.narrow(dim, start, stop - start)


class Model(nn.Module):
    """The paper's model, as a torch module for a training loop of one's own.

    data: one `Data`, or a list of experiments that share the equation. Each has its own copy of the surrogate.
    surrogate: `MLP`, `Siren`, or any module from (points, coordinates) to (points, fields). The default is the paper's.
    library: one `Library`, or a dict of them by left-hand side.
    lhs: the left-hand sides. The default is the time derivative of every field.
    scale: whether networks see coordinates in [−1, 1] and fields of unit size. `loss()` is in the units they see.
    samples: use at most this many samples of each experiment, drawn at random.
    seed: fixes that draw, the order of the samples and a new built-in network's weights. Without it, the draw is
        that of seed 0, and the weights come from torch's generator.

    `mask` (equations, columns) says which of `terms` are active; assign to it to change them. Under `torchrun` each
    rank holds a shard of the samples, and losses and gradients are those of all: do not wrap it in DDP.
    """

    mask: Tensor
    targets: Tensor
    _factors: Tensor
    _mix_bits: Tensor

    def __init__(
        self,
        data: Data | Sequence[Data],
        surrogate: nn.Module | None = None,
        library: Libraries = None,
        constraint: Constraint | None = None,
        *,
        lhs: Sequence[str] | None = None,
        scale: bool = True,
        samples: int | None = None,
        seed: int | None = None,
        device: str | torch.device = "cpu",
    ) -> None:
        super().__init__()
        listed = experiments(data)
        check_draw(samples, seed or 0)
        self.ranks = ranks = Ranks.join(ops.checked_device(device))
        self.problem = problem = Problem(listed, library, lhs, scale, [item.summary(ranks) for item in listed])
        require_few(int(problem.allowed.sum()))
        self.constraint = checked_constraint(constraint)
        surrogate = MLP([30] * 5) if surrogate is None else surrogate
        prepare(surrogate, len(problem.names.axes), len(problem.names.fields), problem.columns.orders, seed)
        surrogates = [surrogate, *(deepcopy(surrogate) for _ in listed[1:])]
        self.parts = [
            ExperimentModel(network, _shard(item, samples, seed or 0, ranks), frame, problem, ranks)
            for network, item, frame in zip(surrogates, listed, problem.frames, strict=True)
        ]
        self.experiments = nn.ModuleList(self.parts)
        self.count = int(ranks.add(np.array([sum(len(part.points) for part in self.parts)]))[0])  # of all samples
        self.constraint.build(*problem.allowed.shape)
        if isinstance(self.constraint, SparseBayes):
            self.constraint.kept.copy_(problem.keep)
        self.register_buffer("mask", problem.allowed.clone())
        self.register_buffer("targets", problem.targets, persistent=False)
        mix = torch.block_diag(problem.base, torch.eye(len(problem.names.fields), dtype=torch.float64))
        self.register_buffer("_mix_bits", mix.view(torch.int64), persistent=False)
        self.register_buffer("_factors", problem.columns.factors_and_fields, persistent=False)
        self._normalised_on = ALL  # Learned coefficients are relative to the columns' sizes on the samples trained on.
        self._has_known = bool(problem.known.any())
        self.to(device)
        for tensor in (*self.parameters(), *surrogate.buffers()) if ranks.size > 1 else ():
            tensor.data.copy_(ranks.first(tensor))
        for tensor in self.experiments.parameters() if ranks.size > 1 else ():
            if tensor.requires_grad:
                tensor.register_hook(ranks.sum)

    @property
    def _mix(self) -> Tensor:
        """From terms to left-hand sides and fields. Held as integers, it follows `to` and yet stays in float64."""
        return self._mix_bits.view(torch.float64)

    @property
    def active(self) -> Tensor:
        """The `mask`, without the terms whose gates `SparseBayes` has closed."""
        return self.mask & self.constraint.is_open if isinstance(self.constraint, SparseBayes) else self.mask

    @property
    def terms(self) -> list[str]:
        """The columns: the library's terms, then the left-hand sides."""
        return self.problem.terms

    @property
    def path(self) -> str:
        """How derivatives are computed: "compiled" or "autograd"."""
        return "compiled" if is_compiled(self.parts[0].surrogate) else "autograd"

    @property
    def coefficients(self) -> Equations:
        """The active terms and their coefficients now, in the data's own units."""
        return self.problem.equations(self.scaled_coefficients(), self.active)

    @torch.no_grad()
    def scaled_coefficients(self) -> Tensor:
        """The same as (equations, columns), in the units of the rows."""
        gram = self.gram(self.rows(self._normalised_on))
        self.problem.columns.require_finite(gram)
        return self.solve(gram)[0]

    def loss(self, share: Share = ALL, pooled: Pooling = None) -> Tensor:
        """mean (u − û)² + mean (û_t − Θξ)², over all of the data.

        The samples are in a fixed random order, so a `share` such as (0, 0.8) picks a training set or a batch.
        `pooled` turns their Gram matrix into the one that the constraint gets, such as a mean over recent batches.
        """
        is_plain = type(self.constraint) is LeastSquares and len(self.parts) == 1
        if is_plain and not is_tracing():
            fused = self.parts[0].fused_loss(
                share, self._factors, self.mask.shape[1], partial(self._least_squares_mix, pooled)
            )
            if fused is not None:
                return self.ranks.sum(fused)
        pairs, count, penalty = self._compare(share, pooled)
        loss = self.ranks.sum(_total([nn.functional.mse_loss(*pair, reduction="sum") for pair in pairs])) / count
        return loss if penalty is None else loss + penalty

    def forward(self) -> Tensor:
        return self.loss()

    def losses(self, share: Share = ALL) -> Losses:
        """The two parts of the loss, to weight or watch them."""
        pairs, count, penalty = self._compare(share)
        means = self.ranks.sum(_total([(got - wanted).square().sum(1) for got, wanted in pairs])) / count
        equation, data = (part.sum() for part in means.tensor_split([len(self.mask)]))
        return Losses(data, equation if penalty is None else equation + penalty)

    def rows(self, share: Share = ALL) -> list[Tensor]:
        """For each experiment, the rows that `pdejet.ops` turns into terms."""
        return [part.rows(share) for part in self.parts]

    def _compare(self, share: Share, pooled: Pooling = None) -> tuple[list[tuple[Tensor, Tensor]], int, Tensor | None]:
        """One pass over the rows gives both the residuals and the fields, which keeps the graph short."""
        rows = self.rows(share)
        if self.constraint.follows_gram and torch.is_grad_enabled() and not pooled:
            self._normalised_on = share
        penalised = type(self.constraint).penalty is not Constraint.penalty
        gram, count = self._sums(rows if penalised or self.constraint.follows_gram else [r.detach() for r in rows])
        coefficients, penalty = self.solve(pooled(gram / count) if pooled else gram / count)
        mix = self._mix_with(coefficients).to(rows[0].dtype)
        if self.ranks.size > 1 and mix.requires_grad:  # What follows sees one shard, but the constraint serves all.
            mix.register_hook(self.ranks.sum)
        pairs = [p.weighted(ops.combine(r, self._factors, mix), share) for p, r in zip(self.parts, rows, strict=True)]
        return pairs, count, None if penalty is None else penalty.to(mix.dtype)

    def _mix_with(self, coefficients: Tensor) -> Tensor:
        """From terms to residuals and fields."""
        fields = len(self.problem.names.fields)
        return self._mix - nn.functional.pad(coefficients, (0, fields, 0, fields))

    def _least_squares_mix(self, pooled: Pooling, gram: Tensor, count: int) -> tuple[Tensor, int]:
        gram, count = self._over_ranks(gram, count)
        return self._mix_with(self.solve(pooled(gram / count) if pooled else gram)[0]), count

    def gram(self, rows: Sequence[Tensor]) -> Tensor:
        """The mean products of the columns."""
        gram, count = self._sums(rows)
        return gram / count

    def _sums(self, rows: Sequence[Tensor]) -> tuple[Tensor, int]:
        gram = _total([ops.gram(r, self._factors[: self.mask.shape[1]]) for r in rows])
        return self._over_ranks(gram, sum(r.shape[1] for r in rows))

    def _over_ranks(self, gram: Tensor, count: int) -> tuple[Tensor, int]:
        if self.ranks.size == 1:
            return gram, count
        packed = self.ranks.sum(torch.cat([gram.flatten(), gram.new_full((1,), count)]))
        return packed[:-1].view_as(gram), round(float(packed[-1].detach()))

    def solve(self, gram: Tensor) -> tuple[Tensor, Tensor | None]:
        """The constraint's coefficients (equations, columns) in scaled units, and its penalty."""
        return self._apply_constraint(self.constraint, gram)

    @torch.no_grad()
    def restart_coefficients(self, share: Share = ALL) -> None:
        """Move a normalised `GradientDescent` to the least-squares values, as suits a new mask. Others stay."""
        if isinstance(self.constraint, GradientDescent) and self.constraint.normalised:
            gram, learned = self.gram(self.rows(share)), self.constraint.coefficients.fill_(1)
            units, best = self.solve(gram)[0], self._apply_constraint(LeastSquares(), gram)[0]
            learned.copy_(torch.where(units != 0, best / units, 0))

    def _apply_constraint(self, constraint: Constraint, gram: Tensor) -> tuple[Tensor, Tensor | None]:
        base = self._mix[: len(self.mask), : len(gram)] if self._has_known else None
        return constraint.apply_to(gram, self.mask, self.targets, base)


def _shard(data: Data, count: int | None, seed: int, ranks: Ranks) -> Samples:
    """This rank's samples."""
    if ranks.size == 1 or count is not None:
        return data.sample(count, seed, ranks)[ranks.rank :: ranks.size]
    return Samples.joined(list(data.thinned(1, seed, ranks))).shuffled(seed)


def _total(values: Sequence[Tensor]) -> Tensor:
    return sum(values[1:], values[0])
