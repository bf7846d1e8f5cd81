import functools
import subprocess
import sys
import tarfile

import numpy as np
import pytest
import torch

from pdejet import Lasso, Ridge
from pdejet.checkpoint import Checkpoint
from pdejet.estimators import STLSQ, Bagging
from pdejet.fingerprint import fingerprint

STEPS = 4


def run(path, settings="same", size=3):
    """Recall or compute each step, and return how many were recalled."""
    checkpoint, recalled = Checkpoint(path, settings), 0
    for cost in range(STEPS):
        arrays = [np.full(size, cost + 0.5, np.float32), np.eye(2, dtype=int) * cost]
        if not checkpoint.holds(cost):
            checkpoint.append(cost, arrays)
        else:
            recalled, entry = recalled + 1, checkpoint.recall()
            for found, wanted in zip(entry, arrays, strict=True):
                np.testing.assert_array_equal(found, wanted, strict=True)
    return recalled


@pytest.fixture
def path(tmp_path):
    assert run(tmp_path / "checkpoint") == 0
    return tmp_path / "checkpoint"


@pytest.mark.parametrize(
    "damage",
    [
        lambda whole, at: whole[:at],
        lambda whole, at: whole[:at] + whole[at + 100 :],
        lambda whole, at: whole[:at] + bytes(200) + whole[at + 200 :],
        lambda whole, at: whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :],
    ],
    ids=["cut short", "cut out", "zeroed", "flipped"],
)
def test_damage_anywhere_costs_only_the_entries_from_there_on(path, damage):
    whole = path.read_bytes()
    for at in range(0, len(whole), 7):
        path.write_bytes(damage(whole, at))
        assert run(path) >= STEPS * at // len(whole) - 1
        assert run(path) == STEPS


def test_a_wiped_file_starts_again(path):
    path.write_bytes(bytes(path.stat().st_size))
    assert (run(path), run(path)) == (0, STEPS)


def test_an_entry_counts_only_in_its_own_place(path):
    whole, size = path.read_bytes(), (path.stat().st_size - path.read_bytes().index(b"\x93NUMPY")) // STEPS
    path.write_bytes(whole[: -2 * size] + whole[-size:] + whole[-2 * size : -size])
    assert len(Checkpoint(path, "same").entries()) == STEPS - 2


def test_other_settings_or_another_cost_are_not_resumed(path):
    assert not Checkpoint(path, "same").holds(7.0)
    assert (run(path), run(path, "other", size=5), run(path, "other", size=5)) == (STEPS, 0, STEPS)


def test_a_state_has_the_one_before_to_fall_back_on(path):
    checkpoint = Checkpoint(path, "states")
    for number in range(3):
        checkpoint.supersede([np.array(number)])
    whole = path.read_bytes()
    for content, left in ((whole, [[1], [2]]), (whole[:-1], [[1]]), (bytes(200) + whole[200:], [[2]])):
        path.write_bytes(content)
        assert Checkpoint(path, "states").entries() == left


def test_a_file_of_the_user_is_refused_untouched(path, tmp_path):
    with tarfile.open(tmp_path / "backup.tar", "w") as archive:
        archive.add(path)
    for content in (b"p", b"pdejet checkpoint\nnotes", bytes(10_000), (tmp_path / "backup.tar").read_bytes()):
        path.write_bytes(content)
        with pytest.raises(FileExistsError, match="not a checkpoint"):
            run(path)
        assert path.read_bytes() == content
    with pytest.raises(FileExistsError, match="not a checkpoint"):
        run(tmp_path)


class Own:
    def __init__(self, setting):
        self.setting, self.itself, self.log = setting, self, sys.__stderr__


def settings():
    def scaled(factor):
        return lambda x: factor * x

    long = np.zeros(5000)
    return [
        *(STLSQ(0.1), STLSQ(0.2), Bagging(STLSQ(0.1)), Bagging(STLSQ(0.2)), Ridge(0.1), Ridge(0.2), Lasso(0.1)),
        *(Bagging(random_state=np.random.RandomState(seed)) for seed in (1, 2)),
        *map(Own, (1, 1.0, {"a", "b", "c"}, long, np.where(np.arange(5000) == 2500, 1, long), np.float32(1))),
        *map(Own, (torch.ones(2), torch.ones(2)[0], np.sin, np.cos, scaled(1), scaled(2), lambda x: 1, lambda x: 2)),
        *(functools.partial(round, ndigits=digits) for digits in (1, 2)),
    ]


def test_a_fingerprint_tells_settings_apart_and_is_the_same_in_another_process():
    assert len(set(map(fingerprint, settings()))) == len(settings())
    script = f"import runpy; m = runpy.run_path({__file__!r}, run_name={__name__!r}); "
    script += "print(m['fingerprint'](m['settings']()).hex())"
    other = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert other.stdout.strip() == fingerprint(settings()).hex()
