import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from pdejet import datasets

SCRIPT = Path(__file__).with_name("on_ranks.py")


def run(ranks, job, folder, **variables):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    command = [*launcher, "--local-addr=127.0.0.1", f"--nproc-per-node={ranks}", SCRIPT, job, folder]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"} | variables
    subprocess.run(command, check=True, timeout=300, env=environment)
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in range(ranks)]


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    return run(2, "everything", tmp_path_factory.mktemp("ranks"))


def test_loss_and_raw_gradients_equal_one_process(pair, tmp_path):
    alone = runpy.run_path(str(SCRIPT))["gradients"]()
    total, three = alone.pop("held"), run(3, "gradients", tmp_path)
    assert three[2]["held"] == 0
    for ranks in ([rank["gradients"] for rank in pair], three):
        assert sum(rank.pop("held") for rank in ranks) == total
        for rank in ranks:
            assert rank == {name: pytest.approx(values, rel=1e-6, abs=1e-12) for name, values in alone.items()}


def test_every_rank_returns_the_same_result(pair):
    assert pair[0]["discoveries"] == pair[1]["discoveries"]
    for result, tolerance in zip(pair[0]["discoveries"], (0.2, 0.02), strict=False):
        assert result["coefficients"]["u_t"] == pytest.approx(datasets.EQUATIONS["burgers"]["u_t"], rel=tolerance)


def test_the_weak_form_gives_the_answer_of_one_process(pair):
    alone, (first, second) = runpy.run_path(str(SCRIPT))["weak"](), (rank["weak"] for rank in pair)
    assert first["paths"] == second["paths"] == alone["paths"] == ["weak"] * 2
    assert first["terms"] == second["terms"] == [pytest.approx(terms, rel=1e-6) for terms in alone["terms"]]
    assert first["terms"] == [pytest.approx(datasets.EQUATIONS["burgers"]["u_t"], rel=0.02)] * 2
    assert first["u"] == pytest.approx(datasets.burgers_solution(1, 0), abs=0.02)


def test_a_killed_rank_ends_the_job_which_then_resumes(pair, tmp_path):
    with pytest.raises(subprocess.CalledProcessError):
        run(2, "resumable", tmp_path, DIE="1")
    assert min(path.stat().st_size for path in tmp_path.glob("checkpoint*")) > 10_000
    assert run(2, "resumable", tmp_path) == [pair[0]["resumable"]] * 2
