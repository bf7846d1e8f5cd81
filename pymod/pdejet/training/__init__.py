"""The training loop, what it steps, and the callbacks that steer and watch it."""

from pdejet._lazy import lazy

__all__, __getattr__ = lazy(
    __name__,
    {
        "train": "loop",
        "Descent": "descent",
        "Paper": "paper",
        **dict.fromkeys(
            ["MaskUpdates", "Recovery", "Annealing", "L1Convergence", "History", "TensorBoard"], "callbacks"
        ),
    },
)
