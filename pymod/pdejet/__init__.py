"""Find the differential equation behind noisy, scattered measurements.

Names load on first use, so that reading a file does not import torch.
"""

from __future__ import annotations

from importlib import import_module
from typing import Any

_HOMES = {
    "Data": "data.container",
    "load": "data.load",
    "Library": "library.library",
    "MLP": "surrogates.networks",
    "Siren": "surrogates.networks",
    "LeastSquares": "constraints",
    "Model": "model",
    "discover": "discovery.discover",
    "Result": "results.result",
}
_MODULES = ("datasets", "estimators", "ops", "training")

__all__ = [*_HOMES, *_MODULES]  # noqa: PLE0604
__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"pdejet.{name}")
    if name in _HOMES:
        return getattr(import_module(f"pdejet.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'pdejet' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
