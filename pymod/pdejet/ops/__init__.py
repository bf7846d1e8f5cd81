"""The compiled core as torch ops, in float32 and float64. `pdejet.ops.reference` has a plain-torch twin of each."""

from pdejet.ops._backend import available_isas, checked_device, has_cuda, isa, thread_count, use_isa
from pdejet.ops._band import solve_banded
from pdejet.ops._cholesky import cholesky, inverse_trace, substitute
from pdejet.ops._jets import closure, jets, jets_backward, jets_jacobian, weight_count
from pdejet.ops._library import combine, combine_backward, factor_table, gram, terms
from pdejet.ops._patches import Perceptrons, patch_backward, patch_curvature, patch_jets
from pdejet.ops._product import product
from pdejet.ops._solve import solve
from pdejet.ops._square import lower_square
from pdejet.ops._threads import sharing_cores, torch_threads

__all__ = [
    "Perceptrons",
    "available_isas",
    "checked_device",
    "cholesky",
    "closure",
    "combine",
    "combine_backward",
    "factor_table",
    "gram",
    "has_cuda",
    "inverse_trace",
    "isa",
    "jets",
    "jets_backward",
    "jets_jacobian",
    "lower_square",
    "patch_backward",
    "patch_curvature",
    "patch_jets",
    "product",
    "sharing_cores",
    "solve",
    "solve_banded",
    "substitute",
    "terms",
    "thread_count",
    "torch_threads",
    "use_isa",
    "weight_count",
]
