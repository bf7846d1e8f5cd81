import json
import os
import runpy
import socket
import subprocess
import sys
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.distributed import BackendConfig

import pdejet
from pdejet import datasets
from pdejet.cli import main
from pdejet.ranks import ALONE, Ranks, _Group, launched

SCRIPT = Path(__file__).with_name("on_ranks.py")
LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"
MASTER = "MASTER_ADDR=127.0.0.1 MASTER_PORT=0"


def run(ranks, job, folder, **variables):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    command = [*launcher, "--local-addr=127.0.0.1", f"--nproc-per-node={ranks}", SCRIPT, job, folder]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": LOOPBACK} | variables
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


@pytest.fixture
def environment(monkeypatch):
    """Sets a launcher's variables, which are given as in the shell."""
    for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT"):
        monkeypatch.delenv(name, raising=False)

    def export(text):
        for pair in text.split():
            monkeypatch.setenv(*pair.split("="))

    return export


@pytest.mark.parametrize(
    "variables",
    ["RANK=1", "RANK=captain", "RANK=1 WORLD_SIZE=", "RANK=3 WORLD_SIZE=1", "LOCAL_RANK=x", f"RANK=1 {MASTER}"],
)
def test_stray_variables_leave_a_lone_run(environment, variables, tmp_path, capsys):
    environment(variables)
    assert Ranks.join() == ALONE
    data = datasets.burgers(noise=0.02)
    np.savez(tmp_path / "run.npz", **data.coords, **data.fields)
    assert main(["fit", str(tmp_path / "run.npz"), "u_t = a*u*u_x + nu*u_xx", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["status"] == "found"


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ("WORLD_SIZE=2", "lacks RANK, MASTER_ADDR, MASTER_PORT"),
        ("WORLD_SIZE=2 RANK=1 MASTER_PORT=0", "lacks MASTER_ADDR"),
        ("WORLD_SIZE=two", "WORLD_SIZE='two'"),
        ("WORLD_SIZE=0 RANK=1", "WORLD_SIZE='0'"),
        (f"WORLD_SIZE=2 RANK=2 {MASTER}", "RANK='2', but it must be a whole number from 0 to 1"),
        (f"WORLD_SIZE=2 RANK=-1 {MASTER}", "RANK='-1'"),
        (f"WORLD_SIZE=2 RANK=0 {MASTER} MASTER_PORT=70000", "MASTER_PORT='70000'"),
    ],
)
def test_half_a_job_is_refused(environment, variables, message, capsys):
    environment(variables)
    with pytest.raises(ValueError, match=f"{message}.* unset WORLD_SIZE"):
        pdejet.discover(datasets.burgers(100))
    assert main(["demo"]) == 3
    assert message in capsys.readouterr().err
    assert launched() == (0, 1)


def test_a_command_that_shares_no_work_prints_on_any_rank(environment, capsys):
    environment(f"WORLD_SIZE=2 RANK=1 {MASTER}")
    assert main(["info"]) == 0
    assert pdejet.__version__ in capsys.readouterr().out


def test_a_rank_does_not_wait_for_ever(environment, monkeypatch, capsys):
    monkeypatch.setattr("pdejet.ranks.JOIN_WAIT", timedelta(seconds=0.2))
    with socket.socket() as reserved:  # Nothing listens on this port, and nothing else can take it.
        reserved.bind(("127.0.0.1", 0))
        environment(f"WORLD_SIZE=2 RANK=1 {MASTER} MASTER_PORT={reserved.getsockname()[1]}")
        assert main(["demo"]) == 4
    assert "did not all meet at 127.0.0.1" in capsys.readouterr().err


@pytest.fixture
def second_rank(environment, monkeypatch):
    """Local rank 1 of 2, on a machine with four GPUs that are only recorded."""
    state = SimpleNamespace(config=None, gpu=None)
    environment(f"RANK=1 LOCAL_RANK=1 WORLD_SIZE=2 LOCAL_WORLD_SIZE=2 {MASTER}")
    monkeypatch.setattr("pdejet.ranks._GROUP", _Group())
    for name, stand_in in {
        "cuda.device_count": lambda: 4,
        "cuda.is_initialized": lambda: state.gpu is not None,
        "cuda.current_device": lambda: state.gpu or 0,
        "cuda.set_device": lambda index: setattr(state, "gpu", index),
        "distributed.is_initialized": lambda: state.config is not None,
        "distributed.rendezvous": lambda url, timeout: iter([(torch.distributed.HashStore(), 1, 2)]),
        "distributed.init_process_group": lambda backend, **_: setattr(state, "config", str(BackendConfig(backend))),
        "distributed.get_backend_config": lambda: state.config,
        "distributed.get_rank": lambda: 1,
        "distributed.get_world_size": lambda: 2,
    }.items():
        monkeypatch.setattr(f"torch.{name}", stand_in)
    return state


@pytest.mark.parametrize(
    ("config", "chosen", "device", "carrier"),
    [
        (None, None, "cpu", "cpu"),
        (None, None, "cuda", "cuda:1"),
        (None, None, "cuda:1", "cuda:1"),
        ("cuda:nccl", None, "cuda", "cuda:1"),  # as a bare init_process_group() makes it on a machine with GPUs
        ("cuda:nccl", None, "cpu", "cuda:1"),
        ("cuda:nccl", 3, "cuda", "cuda:3"),
        ("cuda:nccl", None, "cuda:2", "cuda:2"),
        ("cpu:gloo,cuda:nccl", None, "cpu", "cpu"),
        ("cpu:gloo,cuda:nccl", None, "cuda", "cuda:1"),
        ("cpu:gloo,cuda:gloo", None, "cuda", "cpu"),
    ],
)
def test_tensors_travel_on_a_device_that_the_group_serves(second_rank, config, chosen, device, carrier):
    second_rank.config, second_rank.gpu = config, chosen
    assert Ranks.join(device) == Ranks(1, 2, carrier)


@pytest.mark.parametrize(
    ("config", "chosen", "devices", "gpu", "carrier"),
    [
        (None, None, ["cpu"], None, "cpu"),
        (None, None, ["cpu", "cuda"], 1, "cpu"),
        (None, 0, ["cpu", "cuda"], 1, "cpu"),  # Something has used CUDA already, on its default GPU.
        (None, None, ["cuda", "cpu"], 1, "cuda:1"),
        (None, None, ["cuda", "cpu", "cuda"], 1, "cuda:1"),
        ("cpu:gloo,cuda:gloo", None, ["cuda"], 1, "cpu"),
        ("cpu:gloo,cuda:gloo", 3, ["cpu", "cuda"], 3, "cpu"),
    ],
)
def test_a_rank_gets_its_gpu_in_any_order_of_calls(second_rank, config, chosen, devices, gpu, carrier):
    second_rank.config, second_rank.gpu = config, chosen
    assert [Ranks.join(device) for device in devices][-1] == Ranks(1, 2, carrier)
    assert second_rank.gpu == gpu


@pytest.mark.parametrize(("local", "message"), [("", "no LOCAL_RANK"), ("first", "LOCAL_RANK='first'")])
def test_the_gpu_is_not_guessed(second_rank, environment, local, message):
    environment(f"LOCAL_RANK={local} LOCAL_WORLD_SIZE=")
    with pytest.raises(ValueError, match=message):
        Ranks.join("cuda")


@pytest.mark.parametrize("earlier", [[], ["cpu"], ["cuda"]])
def test_a_later_call_cannot_name_the_gpu_of_another_rank(second_rank, earlier):
    for device in earlier:
        Ranks.join(device)
    with pytest.raises(ValueError, match="CUDA_VISIBLE_DEVICES"):
        Ranks.join("cuda:0")


def test_more_ranks_than_gpus_are_refused(second_rank, monkeypatch):
    monkeypatch.setenv("LOCAL_RANK", "4")
    with pytest.raises(ValueError, match="--nproc-per-node gpu"):
        Ranks.join("cuda")


def test_a_group_started_without_a_backend_is_joined(environment, monkeypatch):
    environment("WORLD_SIZE=2")  # A script that starts the group needs none of the other variables.
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", LOOPBACK)
    torch.distributed.init_process_group(store=torch.distributed.HashStore(), rank=0, world_size=1)
    try:
        assert Ranks.join().device == ("cuda:0" if torch.cuda.is_available() else "cpu")
    finally:
        torch.distributed.destroy_process_group()
