"""Files from a bench: loggers, a column or a file for each sensor, and cameras."""

import json

import numpy as np
import pytest
import tifffile
from PIL import Image

from pdejet import load
from pdejet.cli import main

T, X = np.arange(6.0), np.array([0.05, 0.1, 0.3])
U = T[:, None] + 10 * X
FILM = (np.arange(12)[:, None, None] + 10 * np.arange(7) + 20 * np.arange(5)[:, None]).astype(np.uint8)


@pytest.fixture(autouse=True)
def inside(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "run").mkdir()


def write(name, header, *columns):
    with open(name, "w") as file:
        file.write("\n".join([header, *(",".join(map(str, row)) for row in zip(*columns, strict=True))]) + "\n")
    return name


def assert_is(data, count, weights=(1, 10)):
    samples = data.sample()
    assert len(samples) == count
    np.testing.assert_allclose(samples.values[:, -1], samples.points @ weights, atol=1e-9)


@pytest.fixture
def inspect(capsys):
    def run(line):
        assert main(["inspect", *line.split(), "--json"]) == 0, capsys.readouterr().err
        return json.loads(capsys.readouterr().out)

    return run


def clock(minutes):
    return [f"{m // 60 % 24:02}:{m % 60:02}:00" for m in minutes]


@pytest.mark.parametrize(
    "minutes",
    [range(1430, 1450), range(1450, 1430, -1), range(480, 5000, 480), [360, 420, 1300, 1320], [5, 1439, 2, 1437, 9, 0]],
    ids=["midnight", "newest-first", "days", "long-pause", "shuffled"],
)
def test_clocks_run_on(minutes):
    minutes = np.array([m + 1440 * (m < 10) for m in minutes])
    data = load(write("log.csv", "time,u", clock(minutes), minutes - minutes.min()))
    assert_is(data, len(minutes), [1 / 60])
    assert data.units == {"t": "s"}


@pytest.mark.parametrize("minutes", [np.arange(1380, 1560, 30), np.arange(360, 1300, 180), np.arange(0, 3600, 600)])
@pytest.mark.parametrize("order", ["C", "F"])
def test_clocks_of_several_sensors(minutes, order):
    m, x = (mesh.ravel(order) for mesh in np.meshgrid(minutes, X))
    assert_is(load(write("log.csv", "time,x,u", clock(m), x, m - m.min() + 10 * x)), 18, [1 / 60, 10])


def test_a_pause_that_may_span_a_night_is_not_guessed():
    with pytest.raises(ValueError, match="from 17:00:00 to 9:00:00, which may be another day"):
        load(write("log.csv", "time,u", clock([900, 960, 1020, 540, 600]), range(5)))


def test_loggers():
    stamps = [f"2024-01-01 00:00:0{t:.0f}" for t in T]
    assert_is(load(write("log.csv", '"#","Date Time, GMT","Temp, C"', range(6), stamps, T)), 6, [1])
    assert_is(load(write("log.csv", "", stamps, ["ok"] * 6, T)), 6, [1])
    assert not load(write("log.csv", "t,u\n# heater,on", T, T)).units
    assert [run.count for run in load(write("log.csv", "t,trial,u", T % 3, "AAABBB", T))] == [3, 3]
    with pytest.raises(ValueError, match="Row 2 has '23:50' in column 't': that could be hours and minutes"):
        load(write("log.csv", "t,u", ["23:50", "23:51"], [1, 2]))


def test_date_and_clock_columns():
    days, clocks = ["2024-01-31", "2024-02-01", "2024-02-03"], ["11:00:00 PM", "12:00:00 AM", "12:00:00 PM"]
    assert_is(load(write("log.csv", "Date,Time,u", days, clocks, [0, 1, 61])), 3, [1 / 3600])


def test_the_unit_of_dates_does_not_depend_on_their_span():
    for hours in (36, 72):
        stamps = np.datetime64("2024-01-01T00:00") + np.arange(hours) * 60
        data = load(write("log.csv", "time,u", stamps, range(hours)))
        assert_is(data, hours, [1 / 3600])
        assert data.units == {"t": "s"}


def test_files_read_together_get_one_unit(inspect, capsys):
    for name, unit, t in (("a", "h", T), ("b", "minutes", 60 * T), ("c", "months", T)):
        write(f"{name}.csv", f"t ({unit}),u", t, T)
    seen = inspect("a.csv b.csv")
    assert (seen["experiments"], seen["units"], seen["coords"]["t"]["max"]) == (2, {"t": "h"}, 5)
    assert main(["discover", "a.csv", "c.csv"]) == 3
    assert "c.csv counts time in months, but an earlier file in h" in capsys.readouterr().err


@pytest.mark.parametrize("row", range(6))
def test_a_blank_time_drops_its_row(row):
    data = load(write("log.csv", "Run 7\n\nt,u", ["" if t == row else t for t in T], T))
    assert_is(data, 5, [1])
    assert f"t is blank in row {row + 4}: dropped" in data.notes


def test_errors_name_the_spreadsheet_row():
    write("log.csv", "t,u,u_sd\n", ["", *T[1:]], T, [1, 1, 1, -1, 1, 1])
    with pytest.raises(ValueError, match=r"sigma of 'u' is -1.0 in row 6\."):
        load("log.csv")


@pytest.mark.parametrize(
    "header",
    [
        "t (s),x [mm],u (W/(m K))",
        "t,x,u\ns,mm,W/(m K)",
        "t,x,u\n[s],[mm],(W/(m K))",
        "t\uff08s\uff09,x\uff08mm\uff09,u\uff08W/(m K)\uff09",
        "time_s,x / mm,u [W/(m K)]",
    ],
)
def test_units_are_kept(header):
    data = load(write("log.csv", header, T.repeat(3), np.tile(X, 6), U.ravel()))
    assert (list(data.fields), data.units) == (["u"], {"t": "s", "x": "mm", "u": "W/(m K)"})


def test_a_column_for_each_sensor(inspect):
    write("log.csv", "time,T1 (K),T2 (K),T3 (K),P (W)", T, *U.T, T)
    data = load("log.csv", fields={"T": ["T1", "T2", "T3"], "P": "P"}, coords={"x": X})
    assert_is(data, 18)
    assert data.units == {"T": "K", "P": "W"}
    assert_is(load("log.csv", fields={"T": "T3,T2,T1"}, coords={"x": X[::-1]}, crop={"t": (0, 2)}), 9)
    assert inspect("log.csv --field T=T1,T2,T3 --coord x=0.05,0.1,0.3")["coords"]["x"]["mean"] == pytest.approx(0.15)
    assert inspect("log.csv --field T=T1,T2,T3 --step x=1/4")["coords"]["x"]["max"] == 0.5


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"fields": {"T": "T1,T2,T3"}}, "give a missing axis"),
        ({"fields": {"T": "T1,T2,T3"}, "coords": {"x": [1, 2]}}, r"\(6, 3\).*x \(2,\)"),
        ({"fields": {"T": "T1,T9"}}, "named 'T9'"),
        ({"fields": {"T": "T1,P"}}, "in K and W"),
        ({"crop": {"x": (0, 1)}}, "crop names 'x'"),
        ({"crop": {"t": (8, 9)}}, "keeps nothing of 't', which runs from 0 to 5"),
        ({"scale": {"T1": 0}}, "finite and not 0"),
        ({"scale": {"T1": "gain"}}, "'gain' is no number"),
        ({"units": {"P": "mW"}}, "only times are converted"),
        ({"steps": {"t": 1}, "ranges": {"t": (0, 1)}}, "given twice"),
    ],
)
def test_wrong_options_name_their_remedy(options, cause):
    with pytest.raises(ValueError, match=cause):
        load(write("log.csv", "time,T1 (K),T2 (K),T3 (K),P (W)", T, *U.T, T), **options)


def test_a_file_for_each_sensor(inspect):
    for n in (9, 10, 11):
        write(f"run/V{n}.csv", "#rate=1\n,#range=5(V)", T, T + 10 * n)
    columns = {"coords": {"t": "values[:,0]"}, "fields": {"u": "values[:,1]"}}
    data = load("run", stack="x", **columns)
    assert_is(data, 18)
    assert (data.shape, data.coords["t"].shape) == ((3, 6), (6,))
    assert_is(load(["run/V10.csv", "run/V11.csv", "run/V9.csv"], stack="x", ranges={"x": (9, 11)}, **columns), 18)
    options = "--coord t=values[:,0] --field u=values[:,1] --stack x --coord x=1,2,4 --crop t=1: --scale x=2 --unit x=m"
    seen = inspect(f"run {options}")
    assert (seen["samples"], seen["coords"]["x"]["max"], seen["units"]) == (15, 8, {"x": "m"})
    assert main(["inspect", "run/V10.csv", "run/V11.csv", "run/V9.csv", *options.split()]) == 3
    with pytest.raises(ValueError, match="--stack x"):
        load("run", **columns)


def test_sensors_with_times_of_their_own():
    for x, unit, t in ((0.5, "s", T), (1.5, "ms", 1000 * T[1:] + 500), (4.0, "s", T + 0.25)):
        write(f"run/at_{x}.csv", f"t ({unit}),u", t, t / (1000 if unit == "ms" else 1) + 10 * x)
    with pytest.raises(ValueError, match="--coord x=names"):
        load("run", stack="x")
    assert_is(load("run", stack="x", coords={"x": "names"}), 17)


def test_a_file_for_each_frame(tmp_path):
    for t in T:
        write(f"run/frame{t:.0f}.csv", "x,u", X + t, t + 10 * (X + t))
        np.savez(f"{5 - t:.0f}.npz", time=t, x=X, u=t + 10 * X)
    assert_is(load("run", stack="t"), 18)
    assert_is(load(list(tmp_path.glob("*.npz")), stack="t"), 18)


def test_files_with_a_stretch_of_time_each():
    for part in (0, 1):
        np.savez(f"run/{part}.npz", t=T[: 4 + part] + 4 * part, x=X, u=U[: 4 + part] + 4 * part)
    data = load("run", stack="t")
    assert_is(data, 27)
    assert data.shape == (9, 3)


def test_crop_and_scale():
    arrays = {"t": T, "x": X, "y": np.arange(4.0), "u": U[..., None] / 4 + np.arange(4), "gain": 4.0, "sigma": 1.0}
    data = load(arrays, scale={"u": "gain"}, crop={"y": (0, 0), "x": (0.1, None)})
    assert_is(data, 12)
    x = X + T[:, None]
    assert_is(load({"t": T, "x": x, "u": T[:, None] + 10 * x}, crop={"x": (1, 2.2)}), 5)
    data = load({"t": T, "u": -T, "u_sd": T + 1}, scale={"u": -2, "t": 2})
    assert_is(data, 6, [1])
    assert data.sigma["u"].tolist() == (2 * T + 2).tolist()


@pytest.mark.parametrize(
    "options", [{}, {"compression": "lzw"}, {"imagej": True}, {"byteorder": ">"}, {"append": True}]
)
def test_tiff_stack(options, monkeypatch):
    monkeypatch.setattr("pdejet.data.lazy.MOST_LOADED", 20)
    for part in FILM if "append" in options else [FILM]:
        tifffile.imwrite("film.tif", part.astype(np.uint16), **options)
    assert_is(load("film.tif"), FILM.size, [1, 10, 20])
    assert_is(load("film.tif", steps={"t": 0.5}, scale={"x": 2}, crop={"y": (1, 3)}), 12 * 21, [2, 5, 20])


def test_a_cut_off_stack_is_refused(tmp_path):
    tifffile.imwrite(path := tmp_path / "film.tif", FILM, compression="zlib", metadata=None)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(ValueError, match="cut off"):
        load(path)


def test_imagej_calibration():
    stated = {"axes": "TYX", "finterval": 0.5, "unit": "um"}
    tifffile.imwrite("film.tif", FILM, imagej=True, resolution=(4, 2), metadata=stated)
    data = load("film.tif")
    assert_is(data, FILM.size, [2, 40, 40])
    assert data.units == {"t": "s", "x": "um", "y": "um"}


@pytest.mark.parametrize(
    ("suffix", "mode"), [("png", "L"), ("png", "RGBA"), ("bmp", "P"), ("tif", "L"), ("tif", "RGB")]
)
def test_folder_of_images(suffix, mode):
    for i, frame in enumerate(FILM):
        Image.fromarray(frame).convert(mode).save(f"run/frame{i}.{suffix}")
    write("run/notes.txt", "dye")
    data = load("run")
    assert_is(data, FILM.size, [1, 10, 20])
    assert (list(data.fields), data.units) == (["u"], {"t": "frame", "x": "px", "y": "px"})
    Image.fromarray(FILM[0, 1:]).convert(mode).save(f"run/frame4.{suffix}")
    with pytest.raises(ValueError, match=rf"frame4.{suffix} is \(4, 7"):
        load("run")


def test_colour_is_three_fields():
    for i, frame in enumerate(FILM):
        Image.fromarray(np.dstack([frame // 2, frame, frame // 3])).save(f"run/{i}.png")
    assert list(load("run").fields) == ["blue", "green", "red"]
    assert_is(load("run", fields={"u": "green"}, steps={"t": 2}), FILM.size, [0.5, 10, 20])
