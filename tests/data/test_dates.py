"""Dates and clocks, however they are spelled or stored."""

from datetime import time

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from pdejet import load
from pdejet.cli import main

WEEKS = pd.date_range("2023-12-04", periods=12, freq="7D")
MONTHS = pd.date_range("2023-10-01", periods=6, freq="MS")
SHIFTS = pd.date_range("2024-01-31 10:00", periods=12, freq="5h")


def table(moments, label="date"):
    return pd.DataFrame({label: moments, "n": np.arange(len(moments)) ** 2})


def seconds(data):
    return (np.asarray(data.coords["t"]) * {"s": 1, "days": 86400}[data.units["t"]]).tolist()


def elapsed(moments):
    return (moments - moments[0]).total_seconds().tolist()


@pytest.mark.parametrize(
    ("moments", "spelling"),
    [(WEEKS, "%Y%m%d"), (MONTHS, "%Y%m"), (SHIFTS, "%Y%m%d%H"), (SHIFTS, "%Y%m%d%H%M"), (SHIFTS, "%Y%m%d%H%M%S")],
)
def test_digits_that_start_with_the_year_are_dates(stored, moments, spelling):
    assert seconds(stored(table(moments.strftime(spelling).astype("int64"), "time"))) == elapsed(moments)


@pytest.mark.parametrize(
    ("moments", "spelling"),
    [(MONTHS, "%Y-%m"), (SHIFTS, "%Y%m%dT%H%M%S"), (SHIFTS, "%Y%m%d_%H%M%S"), (SHIFTS, "%d.%m.%Y %H:%M")],
)
def test_dates_as_text(stored, moments, spelling):
    assert seconds(stored(table(moments.strftime(spelling)))) == elapsed(moments)


@pytest.mark.parametrize(
    ("spelling", "order"),
    [("%y-%m-%d", "ymd"), ("%d/%m/%y %H:%M", "dmy"), ("%y%m%d", "ymd"), ("%d%m%y", "dmy")],
)
def test_a_short_year_is_asked_about(stored, spelling, order):
    frame = table(WEEKS.strftime(spelling))
    with pytest.raises(ValueError, match=f"--dates {order}"):
        stored(frame)
    assert seconds(stored(frame, dates=order)) == elapsed(WEEKS)


@pytest.mark.parametrize(
    ("moments", "spelling", "order"),
    [(WEEKS, "%G%V", "yw"), (WEEKS, "%Y%j", "yd"), (WEEKS, "%d%m%Y", "dmy"), (SHIFTS[:3], "%m%d%Y%H", "mdy")],
)
def test_rarer_digits_are_never_taken_as_numbers(moments, spelling, order):
    frame = table(moments.strftime(spelling).astype("int64"), "t")
    if len(moments) > 3:
        with pytest.raises(ValueError, match=f"--dates {order} or .*--dates none"):
            load(frame)
    assert seconds(load(frame, dates=order)) == elapsed(moments)


def test_clocks_as_digits_and_without_seconds():
    moments = pd.date_range("2024-01-01 23:58", periods=9, freq="30s")
    frame = table(moments.strftime("%H%M%S").astype(int), "time")
    with pytest.raises(ValueError, match="--dates hms"):
        load(frame)
    assert seconds(load(frame, dates="hms")) == elapsed(moments)
    frame = table(SHIFTS.strftime("%y-%m-%d")).assign(time=SHIFTS.strftime("%H:%M"))
    assert seconds(load(frame, dates=["ymd", "hm"])) == elapsed(SHIFTS)
    frame = table(SHIFTS.strftime("%Y%m%d").astype(int)).assign(time=SHIFTS.strftime("%H:%M:%S"))
    assert seconds(load(frame)) == elapsed(SHIFTS)
    assert seconds(load(table(["58:30", "59:45", "61:00"], "t"), dates="ms")) == [0, 75, 150]


@pytest.mark.parametrize(
    "numbers",
    [1704067200 + 7 * np.arange(40), 100_000 + 10_000 * np.arange(5), [10000, 15000, 20000, 50000], [101, 102, 201]],
)
def test_plain_numbers_stay(numbers):
    assert load(table(numbers, "time")).coords["t"].tolist() == list(numbers)


def test_a_unit_or_the_option_keeps_numbers(tmp_path, capsys):
    numbers = [20240101, 20240102, 20240201]
    assert load(table(numbers, "t (ms)")).coords["t"].tolist() == numbers
    table(numbers).to_csv(tmp_path / "log.csv", index=False)
    assert main(["inspect", str(tmp_path / "log.csv"), "--dates", "none"]) == 0
    assert "t from 2.02401e+07" in capsys.readouterr().out


def test_a_vector_of_dates_beside_a_grid():
    days = WEEKS.strftime("%Y%m%d").astype(int).to_numpy()
    data = load(np.ones((12, 3)).cumsum(0), coords={"t": days, "x": [0, 1, 2]})
    assert data.coords["t"].ravel().tolist() == list(range(0, 84, 7))


@pytest.mark.parametrize(
    ("cells", "options", "cause"),
    [
        ([20240228, 20240229, 20240230, 20240301], {}, "20240230 is no such time"),
        (["31/12/68", "31/12/69", "31/12/70"], {}, "century is unclear"),
        (["01/13/2024", "01/14/2024"], {"dates": "dmy"}, "has '01/13/2024'"),
        (["2024-01-12", "2024-13-01"], {}, "has '2024-13-01'"),
        ([1, 2], {"dates": "%Y"}, "must be one of ymd"),
    ],
)
def test_wrong_dates_are_named(cells, options, cause):
    with pytest.raises(ValueError, match=cause):
        load(table(cells), **options)


def test_digits_of_an_unclear_century_are_refused(stored):
    frame = pd.DataFrame({"date": [671231, 681231, 691231, 701231], "u": [1.0, 2, 4, 3]})
    with pytest.raises(ValueError, match="century is unclear"):
        stored(frame, dates="ymd")


@pytest.mark.parametrize("stored", ["parquet", "large", "frame"], indirect=True)
@pytest.mark.parametrize(
    ("values", "kind", "wanted"),
    [
        (SHIFTS, pa.timestamp("ms"), elapsed(SHIFTS)),
        (SHIFTS.tz_localize("Asia/Tokyo"), pa.timestamp("us", "Asia/Tokyo"), elapsed(SHIFTS)),
        (WEEKS.date, pa.date32(), elapsed(WEEKS)),
        (SHIFTS - SHIFTS[0], pa.duration("us"), elapsed(SHIFTS)),
        ([time(23, 59), time(0, 0), time(0, 1, 30)], pa.time64("us"), [0, 60, 150]),
        ([time(23, 59), time(0, 0), time(0, 1, 30)], pa.time32("ms"), [0, 60, 150]),
        ([20240131, None, 20240201], pa.int32(), [0, 86400]),
    ],
)
def test_arrow_times(stored, values, kind, wanted):
    frame = table(pd.array(list(values), pd.ArrowDtype(kind)), "time")
    assert seconds(stored(frame)) == wanted
    assert seconds(load(dict(frame.items()))) == seconds(load(pa.table(frame))) == wanted


def test_early_years():
    assert seconds(load(table(["15.01.1750", "16.01.1750"]))) == [0, 86400]
    assert seconds(load(table([17500131, 17500201]), dates="ymd")) == [0, 86400]


def test_other_types_of_pandas():
    assert seconds(load(table(MONTHS.to_period("M")))) == elapsed(MONTHS)
    assert seconds(load(table(pd.Categorical(WEEKS)))) == elapsed(WEEKS)
    assert seconds(load(table((SHIFTS - SHIFTS[0]).astype(str), "t"))) == elapsed(SHIFTS)
    assert seconds(load(table(pd.array([20240131, None, 20240201], "Int64")))) == [0, 86400]
    assert seconds(load(table(pd.array(SHIFTS, "timestamp[us][pyarrow]")).set_index("date"))) == elapsed(SHIFTS)
