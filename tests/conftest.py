import pytest
import torch
from hypothesis import HealthCheck, settings

from pdejet import ops

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(params=["avx512", "avx2", "baseline"])
def isa(request):
    """Run a test on each build of the CPU kernels."""
    if request.param not in ops.available_isas():
        pytest.skip(f"this processor cannot run {request.param}")
    before = ops.isa()
    ops.use_isa(request.param)
    yield request.param
    ops.use_isa(before)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def threads():
    """Sets torch's thread count for one test."""
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)
