"""The order of the back ends, what passes from one to the next, and the best answer when the work is cut short."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch

from pdejet.backends.networks import backend as networks
from pdejet.backends.shooting import backend as shooting
from pdejet.backends.splines import backend as splines
from pdejet.backends.weak import backend as weak
from pdejet.backends.weak.surface import pieces
from pdejet.data.lattice import Lattice
from pdejet.data.samples import Samples
from pdejet.inference.budget import ExhaustedError
from pdejet.inference.report import Attempt, empty
from pdejet.inference.task import KEPT_SAMPLES, DeclinedError, Feature, Task
from pdejet.inference.verdict import Finding, Reason, verdict
from pdejet.problem import drawing
from pdejet.problem.columns import Frame
from pdejet.quadratic import DivergenceError
from pdejet.results.surface import Deferred, Surface

BACKENDS: tuple[Any, ...] = (weak, splines, networks, shooting)  # the cheapest first
KEPT_FRAMES, FRAME_CELLS = 5, 25_000  # of a film besides the kept samples, for its picture; and their cells in all


def refusals(backend: Any, features: Iterable[Feature]) -> list[str]:
    """Why the back end does not support these; nothing if it does."""
    return [backend.REFUSES[feature] for feature in features if feature in backend.REFUSES]


def support_table() -> str:
    """Features by back end, in Markdown."""
    rows = [["", *(f"`{backend.NAME}`" for backend in BACKENDS)], ["---"] * (1 + len(BACKENDS))]
    rows += [[f.value, *("no" if refusals(backend, [f]) else "yes" for backend in BACKENDS)] for f in Feature]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


@dataclass
class Plan:
    """`best` is the answer to give if the work is cut short, once some back end has one that stands."""

    task: Task
    backend: str | None = None  # the only one to use
    best: Attempt | None = None
    is_finished: bool = False

    def answer(self, task: Task | None = None, label: str = "") -> Attempt:
        """By each back end that supports the task in turn, until one's answer stands."""
        task = task or self.task
        return self.finished(task, self.integrated(task, label), label)

    def integrated(self, task: Task, label: str = "") -> Attempt | None:
        """By the weak form, if it has an answer that all ranks agree on."""
        if weak not in self._supporting(task):
            return None
        attempt, ranks = None, task.readings.ranks
        with suppress(*() if self.backend else (DeclinedError, FloatingPointError)):  # The trail has the reason.
            attempt = self._stage(weak, task, label)
        if ranks.size > 1:
            votes = [bool(attempt), bool(attempt and attempt.stands), attempt.lack_of_fit if attempt else 0]
            answered, standing, lack = ranks.add(np.array(votes, float)) / ranks.size
            if not attempt or answered < 1:
                return None
            problem = attempt.problem.narrowed(ranks.first(attempt.problem.allowed))
            attempt = replace(attempt, problem=problem, stands=standing == 1, lack_of_fit=lack, terms=None)
        if attempt:
            task.drafts.append(lambda: attempt)
        return attempt

    def finished(self, task: Task, integrated: Attempt | None, label: str = "") -> Attempt:
        """The weak form's answer if it stands; or else the next back end's, among the terms that it leaves."""
        if integrated and (integrated.stands or self.backend):
            return integrated
        *first, last = (backend for backend in self._supporting(task) if backend is not weak)
        if last is not shooting:
            drawing.require_spare(task.problem, task.readings.drawn)
        if integrated and not integrated.problem.eliminated_fields:
            task = replace(task, problem=task.problem.narrowed(integrated.problem.allowed), hint=integrated.terms)
        attempt = None
        for backend in first:
            with suppress(DeclinedError):  # The trail has the reason.
                attempt = self._stage(backend, task, label)
        # What is too sharp for splines, as a shock is, is too sharp for networks too.
        attempt = attempt or (integrated if first else None) or self._stage(last, task, label)
        # To find only noise does not clear a term that the integrals showed to be lacking: it may lie below the floor.
        if integrated and attempt.reason is Reason.SOUND and terms_of(attempt) == terms_of(integrated):
            attempt = attempt.adding(finding for finding in integrated.findings if finding.reason is Reason.LACKING)
        return attempt

    def concluded(self, work: Callable[[], Attempt]) -> tuple[Attempt, bool]:
        """The answer of `work`, or the best so far if it is cut short; and whether Ctrl-C did that."""
        try:
            with torch.no_grad():
                attempt, is_interrupted = work(), False
            self.is_finished = True
        except (ExhaustedError, KeyboardInterrupt) as stop:
            is_interrupted, draft = isinstance(stop, KeyboardInterrupt), self._draft()
            if is_interrupted and not draft:
                raise
            cause, remedy = (
                ("The work was interrupted", "Run it again") if is_interrupted else (stop, "Give a longer time_limit")
            )
            state = ", and this is the best equation so far" if draft else " before any equation was fitted"
            finding = Finding(Reason.UNFINISHED, f"{cause}{state}. {remedy} for a verdict.")
            attempt = draft.adding([finding]) if draft else empty(self.task.problem, finding)
        return (self._with_surfaces(attempt) if attempt.result.path == weak.NAME else attempt), is_interrupted

    def _draft(self) -> Attempt | None:
        for draft in [] if self.best else reversed(self.task.drafts):
            with suppress(DivergenceError), torch.no_grad():  # That fit has no equation yet.
                return draft()
        return self.best

    def _supporting(self, task: Task) -> list[Any]:
        features = list(task.features)
        found = [backend for backend in BACKENDS if not refusals(backend, features)]
        if self.backend:
            named = next(backend for backend in BACKENDS if self.backend == backend.NAME)
            if named not in found:
                raise ValueError(
                    f"backend={self.backend!r} cannot take this. {refusals(named, features)[0]} Leave it out."
                )
            return [named]
        if found in ([], [weak]):
            reasons = (
                f"{backend.NAME}: {refusals(backend, features)[0]}"
                for backend in BACKENDS
                if backend not in found and (backend is shooting) == (Feature.POSED in features)
            )
            wanted = "; ".join(
                feature.value[0].lower() + feature.value[1:] for feature in features if feature is not Feature.PLAIN
            ).replace("`", "")
            raise ValueError(f"No back end takes all of this: {wanted}. ({' '.join(reasons)}) Leave one of them out.")
        return found

    def _stage(self, backend: Any, task: Task, label: str) -> Attempt:
        def described(attempt: Attempt) -> str:
            reason, message = verdict(attempt.findings)
            return f"{reason.status if attempt.stands else 'Handed on'}: {message}"

        return task.budget.stage(f"{backend.NAME}{label}", partial(backend.fit, task), described)

    def _with_surfaces(self, attempt: Attempt) -> Attempt:
        """The weak form holds no field, so its splines are made when one is first asked for."""
        readings, problem = self.task.readings, attempt.problem
        drawn = [lattice.samples(KEPT_SAMPLES, readings.seed) for lattice in readings.lattices]
        kept = list(map(_with_frames, drawn, readings.lattices))
        bare = [Surface((), samples, frame) for samples, frame in zip(kept, problem.frames, strict=True)]
        fit = partial(_with_splines, bare, readings.lattices, problem.columns.scale, readings.data[0].widths)
        return replace(attempt, result=replace(attempt.result, surfaces=Deferred(bare, fit)))


def terms_of(attempt: Attempt) -> dict[str, set[str]]:
    return {side: set(terms) for side, terms in attempt.result.coefficients.items()}


def _with_splines(bare: list[Surface], lattices: list[Lattice], scale: Frame, widths: np.ndarray) -> list[Surface]:
    pairs = zip(bare, lattices, strict=True)
    return [replace(surface, pieces=pieces(lattice, scale, widths)) for surface, lattice in pairs]


def _with_frames(drawn: Samples, lattice: Lattice) -> Samples:
    if len(lattice.axes) < 3 or len(drawn) < KEPT_SAMPLES:
        return drawn
    parts = [drawn, *lattice.frames(KEPT_FRAMES, FRAME_CELLS)]
    return Samples.joined([replace(part, sigma=None) for part in parts]).without_copies()
