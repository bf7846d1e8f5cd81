"""The samples' weights and a smooth surface for each experiment, before any equation."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from pdejet.backends.splines import weights
from pdejet.backends.splines.records import Record, Records
from pdejet.backends.splines.space.sampling import Sampling
from pdejet.backends.splines.space.smoothing import Smooth, first_smooth, grown, smoothed
from pdejet.tuning import TUNING


class SheetSurvey(NamedTuple):
    sampling: Sampling
    records: Sequence[Record]
    smooths: Sequence[Smooth]
    fitted: Sequence[np.ndarray]  # for each field, along its record

    @property
    def edfs(self) -> np.ndarray:
        return np.sum([[field.edf for field in smooth.fields] for smooth in self.smooths], axis=0)

    @property
    def edf(self) -> float:
        return float(self.edfs.sum())

    def misfit(self, records: Sequence[Record]) -> float:
        return sum(
            float(np.square((r.values - v) * r.weights).sum()) for r, v in zip(records, self.fitted, strict=True)
        )

    def left(self, records: Sequence[Record], fitted: Sequence[np.ndarray]) -> float:
        """The largest share of a field's variance that these fitted values leave, and that the surfaces do not."""
        parts = zip(records, fitted, self.fitted, strict=True)
        return max(np.average((r.values - v) ** 2 - (r.values - s) ** 2, weights=r.weights**2) for r, v, s in parts)

    def silent(self) -> list[int]:
        """The fields that it fits no better than one constant for each experiment does, beyond chance."""
        found = []
        for f, (record, fitted, edf) in enumerate(zip(self.records, self.fitted, self.edfs, strict=True)):
            runs, squares = self.sampling.given.experiment(record.clock), record.weights**2
            means = np.bincount(runs, record.values * squares) / np.bincount(runs, squares)
            gain = squares @ ((record.values - means[runs]) ** 2 - (record.values - fitted) ** 2)
            if gain < 2 * edf + TUNING.decisive:  # Akaike's charge is what a linear smoother gains from noise.
                found.append(f)
        return found


def reweighted(given: Records, fitted: Sequence[np.ndarray], edfs: Sequence[float]) -> list[Record]:
    """Each field's record, with the 1 / σ that the errors of its fitted values suggest."""
    found = []
    for f, (values, edf) in enumerate(zip(fitted, edfs, strict=True)):
        record = weights.weighted(given, f, values, edf)
        errors, spare = (record.values - values) * record.weights, len(values) - record.unseen - edf
        level = weights.bar_level(record) if given.noise == "given" else errors @ errors / max(spare, 1)
        floor = (TUNING.noise_floor * np.median(record.weights)) ** 2 * (given.noise != "given")
        found.append(replace(record, weights=record.weights / np.sqrt(max(level, floor))))
    return found


def surveyed(sampling: Sampling, degrees: Sequence[int], spend: Callable[[float], None]) -> SheetSurvey:
    """The surfaces and the weights are estimated in turn, until the weights stay."""
    given, domains = sampling.given, sampling.domains
    records = [weights.first(given, f) for f in range(len(given.fields))]
    smooths = [first_smooth(domain, sampling.scans(records, k), degrees) for k, domain in enumerate(domains)]
    for left in reversed(range(TUNING.alternations)):
        scans = [sampling.scans(records, k) for k in range(len(domains))]
        smooths = [grown(*each, partial(spend, 0)) for each in zip(smooths, domains, scans, strict=True)]
        errors = [np.concatenate([smooth.fields[f].errors for smooth in smooths]) for f in range(len(records))]
        fitted = [record.values - part / record.weights for record, part in zip(records, errors, strict=True)]
        survey = SheetSurvey(sampling, records, smooths, fitted)
        before, records = records, reweighted(given, fitted, survey.edfs.tolist())
        if not left or max(map(weights.change, before, records)) < TUNING.reweighted:
            break
        ratios = [np.median(new.weights / old.weights) ** 2 for old, new in zip(before, records, strict=True)]
        penalties = [np.multiply([field.penalty for field in smooth.fields], ratios) for smooth in smooths]
        smooths = [smoothed(s.mesh, sampling.scans(records, k), list(penalties[k])) for k, s in enumerate(smooths)]
    return survey._replace(records=records)
