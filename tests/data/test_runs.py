"""Runs: their order and names, and the columns and groups that tell them apart."""

import json
import tracemalloc

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from pdejet import load
from pdejet.cli import main

T = np.arange(6.0)
TWELVE = [f"run{number}" for number in range(1, 13)]


def long(names, column="run"):
    """The run at place k has u = t + 10 k."""
    return pd.concat(pd.DataFrame({column: name, "t": T, "u": T + 10 * k}) for k, name in enumerate(names))


def assert_are(runs, names):
    assert [run.name for run in runs] == names
    for k, run in enumerate(runs):
        assert list(run.fields) == ["u"]
        assert (run.coords["t"][:].tolist(), run.fields["u"][:].tolist()) == (T.tolist(), (T + 10 * k).tolist())


def save_matlab_7_3(path, content):
    """An array of structs is a group whose members hold references."""

    def put(group, name, item):
        if isinstance(item, dict):
            for key, inner in item.items():
                put(group.require_group(name), key, inner)
        elif isinstance(item, list):
            for key in item[0]:
                links = [put(file.require_group("#refs#"), f"{id(one)}{key}", one[key]).ref for one in item]
                group.require_group(name).create_dataset(key, data=[links], dtype=h5py.ref_dtype)
        else:
            is_text = isinstance(item, str)
            group[name] = np.array([[ord(c)] for c in item], "u2") if is_text else np.atleast_2d(item.T)
            group[name].attrs["MATLAB_class"] = np.bytes_("char" if is_text else "double")
            if not len(item):
                group[name].attrs["MATLAB_empty"] = 1
        return group[name]

    with h5py.File(path, "w", userblock_size=512) as file:
        for name, item in content.items():
            put(file, name, item)
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


@pytest.fixture(params=[savemat, save_matlab_7_3])
def matlab(request, tmp_path):
    def read(content, **options):
        request.param(tmp_path / "log.mat", content)
        return load(tmp_path / "log.mat", **options)

    return read


def test_structs_come_in_natural_order(matlab):
    runs = {name: {"t": T, "u": T + 10 * TWELVE.index(name)} for name in sorted(TWELVE)}
    assert_are(matlab(runs), TWELVE)
    assert_are(matlab({"all": runs}), [f"all/{name}" for name in TWELVE])
    assert [run.name for run in matlab(runs, crop={"run": (9, 10)})] == ["run10", "run11"]


def test_sheets_without_numbers_keep_their_order(tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        for name, rows in long(["low", "high"]).groupby("run", sort=False):
            rows[["t", "u"]].to_excel(book, sheet_name=name, index=False)
    assert_are(load(tmp_path / "book.xlsx"), ["low", "high"])


def test_a_column_of_runs(stored):
    assert_are(stored(long(TWELVE).sort_values(["run", "t"])), TWELVE)
    assert_are(stored(long(["None", "high"]).sort_values("t", kind="stable")), ["None", "high"])
    assert_are(stored(long([2, 10, 11], "replicate")), ["2", "10", "11"])
    assert_are([stored(long(["only"]))], ["only"])


def test_two_columns_of_runs(stored):
    frame = long("aabb", "experiment").assign(trial=np.repeat([1, 2, 1, 2], 6))
    assert_are(stored(frame), ["a, 1", "a, 2", "b, 1", "b, 2"])
    frame = frame.rename(columns={"experiment": "donor"})
    for options, unnamed in (({}, "donor"), ({"run": "donor"}, "trial")):
        with pytest.raises(ValueError, match=f"repeat under column '{unnamed}'"):
            stored(frame, **options)
    assert_are(stored(frame, run=["donor", "trial"]), ["a, 1", "a, 2", "b, 1", "b, 2"])


@pytest.mark.parametrize(("column", "names"), [("subject", ["Al", "Bo"]), ("subject", [3, 4]), ("dose", [0.5, 2])])
def test_times_that_repeat_are_asked_about(stored, column, names):
    frame = long(names, column)
    for form in (frame, frame.sort_values("t"), frame.assign(t=np.r_[T, T + 0.5])):
        with pytest.raises(ValueError, match=f"--run '{column}'"):
            stored(form)
    assert_are(stored(frame, run=column.upper()), list(map(str, names)))
    assert stored(frame, run="none", fields={"u": "u"}).count == 12


def test_text_that_tells_no_runs_apart_is_left_out(stored):
    sensors = long("ab", "sensor").assign(x=np.repeat([0, 1], 6))
    phases = long(["heating", "cooling"], "phase").assign(t=range(12))
    assert stored(sensors).count == stored(phases).count == 12


@pytest.mark.parametrize("t", [np.nan, 30])
def test_totals_are_no_runs(stored, t):
    total = pd.DataFrame({"run": ["Total"], "t": [t], "u": [99.0]})
    runs = long("ab")
    for frame in (pd.concat([runs, total]), pd.concat([runs[:6], total, runs[6:], total])):
        found = stored(frame)
        assert_are(found, ["a", "b"])
        assert any("'Total'" in note and "dropped" in note for note in found[0].notes)


@pytest.mark.parametrize(
    ("frame", "options", "cause"),
    [
        (long("ab").assign(run=["a", *[None] * 5, "b", *[None] * 5]), {}, "'run' is blank in .*Name the run"),
        (long("ab"), {"run": "subject"}, "named 'subject'"),
        (long("ab"), {"run": "u"}, "does not tell runs apart"),
        (long("ab"), {"run": "groups"}, "no groups"),
    ],
)
def test_wrong_runs_name_their_cause(stored, frame, options, cause):
    with pytest.raises(ValueError, match=cause):
        stored(frame, **options)


def test_inspect_names_the_runs(tmp_path, capsys):
    long(["Al", "Bo"], "subject").to_csv(tmp_path / "log.csv", index=False)
    assert main(["inspect", str(tmp_path / "log.csv"), "--run", "subject", "--json"]) == 0
    printed = capsys.readouterr()
    assert json.loads(printed.out)["names"] == ["Al", "Bo"]
    assert "Al (6), Bo (6)" in printed.err


def test_a_large_table_of_runs_stays_on_disk(tmp_path, monkeypatch):
    for limit in ("parquet.MOST_LOADED", "lazy.MOST_LOADED", "container.BATCH", "cells.STRIDE", "times.STRIDE"):
        monkeypatch.setattr(f"pdejet.data.{limit}", 1 << 15)
    steps = np.tile(np.arange(250_000), 8)
    run = pd.Categorical.from_codes(np.arange(len(steps)) // 250_000, list("abcdefgh"))
    pd.DataFrame({"run": run, "t": steps.astype("M8[s]"), "u": steps / 2}).to_parquet(tmp_path / "runs.parquet")
    tracemalloc.start()
    runs = load(tmp_path / "runs.parquet")
    held, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert [(run.name, run.statistics["t"].max) for run in runs] == [(name, 249_999) for name in "abcdefgh"]
    assert held < 4 * len(steps)
    assert peak < 16 * len(steps)  # The two columns would take that much.


def log(values, label="", block="", time=T):
    return {"time": time, "signals": {"values": values, "label": label}, "blockName": block}


def assert_are_signals(data, **fields):
    assert {name: values.tolist() for name, values in data.fields.items()} == {k: v.tolist() for k, v in fields.items()}
    assert data.coords["t"].tolist() == T.tolist()


def test_simulink_signals_are_fields(matlab):
    x, v = T % 2, T * T
    assert_are_signals(matlab({"x": log(x, block="m/To Workspace"), "v": log(v, block="m/To Workspace1")}), x=x, v=v)
    labelled = {"simout": log(x, "<position>"), "simout1": log(v, "flow rate"), "clock": log(T, "time")}
    assert_are_signals(matlab(labelled), position=x, flow_rate=v)
    assert_are_signals(matlab(labelled, fields={"q": "flow_rate"}), q=v)
    scope = {"time": T, "signals": [{"values": x, "label": "x"}, {"values": v, "label": ""}], "blockName": "m/Scope"}
    assert_are_signals(matlab({"scope": scope, "state": log(np.c_[v, x])}), x=x, scope_1=v, state0=v, state1=x)


@pytest.mark.parametrize("other", [T + 0.5, np.arange(9) / 2 + 0.25])
def test_signals_keep_their_own_times(matlab, other):
    samples = matlab({"a": log(2 * T, "a"), "b": log(3 * other, "b", time=other)}).sample()
    for values, factor, times in zip(samples.values.T, (2, 3), (T, other), strict=True):
        measured = ~np.isnan(values)
        assert sorted(samples.points[measured, 0]) == times.tolist()
        assert values[measured].tolist() == (factor * samples.points[measured, 0]).tolist()


def test_one_block_logged_twice_gives_runs(matlab):
    assert_are(matlab({"cold": log(T, "u", "m/Out"), "hot": log(T + 10, "u", "m/Out")}), ["cold", "hot"])
    runs = matlab({name: {"x": log(T % 2), "v": log(T * T)} for name in ("cold", "hot")})
    assert [run.name for run in runs] == ["cold", "hot"]
    assert_are_signals(runs[1], x=T % 2, v=T * T)


@pytest.mark.parametrize("group", [log, lambda values: {"time": T, "values": values}])
def test_groups_that_could_be_either_are_asked_about(matlab, group):
    content = {"hare": group(T * T), "lynx": group(T % 2)}
    with pytest.raises(ValueError, match=r"--run groups for runs, or --run none"):
        matlab(content)
    assert_are_signals(matlab(content, run="none"), hare=T * T, lynx=T % 2)
    assert [(run.name, list(run.fields)) for run in matlab(content, run="groups")] == [("hare", ["u"]), ("lynx", ["u"])]
    assert [list(run.fields) for run in matlab({"run1": group(T * T), "run2": group(T % 2)})] == [["u"], ["u"]]


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize(("labels", "names"), [(["#1", "#2"], ["1", "2"]), (["A", "#2"], ["A", "2"])])
def test_runs_numbered_with_a_sign_are_no_comments(tmp_path, suffix, labels, names):
    table, path = long(labels), tmp_path / f"runs.{suffix}"
    (table.to_csv if suffix == "csv" else table.to_excel)(path, index=False)
    assert {run.name: run.fields["u"].tolist() for run in load(path)} == {
        name: (T + 10 * k).tolist() for k, name in enumerate(names)
    }


def test_a_sign_among_plain_run_numbers_comments_a_row_out(tmp_path):
    long(["1", "#2", "3"]).to_csv(path := tmp_path / "runs.csv", index=False)
    assert [run.name for run in load(path)] == ["1", "3"]
