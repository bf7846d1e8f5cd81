import os
from pathlib import Path

import pytest
import torch
from threadpoolctl import threadpool_info

from pdejet import ops


def blas_threads():
    return [library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"]


def test_a_job_keeps_the_thread_count_for_its_kernels_and_leaves_all_as_it_was(threads):
    threads(3)
    before = blas_threads()

    def failing():
        with ops.sharing_cores(), ops.sharing_cores():
            assert (ops.thread_count(), torch.get_num_threads(), set(blas_threads())) == (3, 1, {1})
            with ops.torch_threads():
                assert torch.get_num_threads() == 3
            assert torch.get_num_threads() == 1
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        failing()
    assert (ops.thread_count(), torch.get_num_threads(), blas_threads()) == (3, 3, before)


def test_the_team_gives_the_bits_that_openmp_gives(threads):
    threads(3)
    rows = torch.randn(300, 2000)
    expected = ops.lower_square(rows)
    with ops.sharing_cores():
        assert all(ops.lower_square(rows).equal(expected) for _ in range(20))


@pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="it counts threads in /proc")
def test_sleeping_threads_do_not_pile_up(threads):
    threads(2)

    def after(jobs):
        for _ in range(jobs):
            with ops.torch_threads():
                torch.ones(1 << 20).sum()
        return len(os.listdir("/proc/self/task"))

    first = after(1)
    assert after(30) <= first + 2 * os.cpu_count()  # The last job's may still be ending.
