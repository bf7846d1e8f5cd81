"""What the user may say about the noise."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, get_args

from pdejet.data.container import Data

Kind = Literal["given", "even", "log"]
Noise = Kind | None  # None: chosen from the data


def checked(noise: Noise) -> Noise:
    if noise is not None and noise not in get_args(Kind):
        raise ValueError(f"noise must be None, 'given', 'even' or 'log', not {noise!r}.")
    return noise


def require_suited(noise: Noise, data: Sequence[Data], lowest: dict[str, float]) -> None:
    """`lowest` has the least reading of each measured field that has an equation."""
    for name, least in lowest.items():
        if noise == "given" and not has_bars(data, name):
            raise ValueError(f"noise='given' needs a sigma for {name!r} in every experiment. Give one, or use 'even'.")
        if noise == "log" and least <= 0:
            raise ValueError(
                f"noise='log' needs readings above 0, but {name!r} has {least:g}. Set those to NaN, or leave noise out."
            )


def has_bars(data: Sequence[Data], field: str) -> bool:
    return all(field in experiment.sigma for experiment in data)
