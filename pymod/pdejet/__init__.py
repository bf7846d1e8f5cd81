"""Find the differential equation behind noisy, scattered measurements.

Names load on first use, so that reading a file does not import torch.
"""

from pdejet._lazy import lazy

__version__ = "0.2.0"
__all__, __getattr__ = lazy(
    __name__,
    {
        "Data": "data.container",
        "load": "data.load",
        "Library": "problem.library",
        "compare": "comparison",
        "fit": "discovery.fit",
        "discover": "discovery.discover",
        **dict.fromkeys(["Result", "Interrupted"], "results.result"),
        "Model": "model",
        "Paper": "training.paper",
        **dict.fromkeys(["MLP", "Siren"], "surrogates.networks"),
        **dict.fromkeys(["Constraint", "LeastSquares", "Ridge", "Lasso", "GradientDescent"], "constraints"),
        "SparseBayes": "bayes",
        **{module: module for module in ("datasets", "estimators", "ops", "training")},
    },
)


def __dir__() -> list[str]:
    return __all__
