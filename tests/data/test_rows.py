"""No row of a table is lost without a note, and one odd cell does not refuse a file."""

import numpy as np
import pytest
from openpyxl import Workbook

from pdejet import Data, load
from pdejet.data.lattice import lattice_of


@pytest.fixture(params=["csv", "xlsx"])
def read(request, tmp_path):
    def read(rows, **options):
        path, book = tmp_path / f"table.{request.param}", Workbook()
        for row in rows:
            book.active.append(row)
        if request.param == "xlsx":
            book.save(path)
        else:
            path.write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
        return load(path, **options)

    return read


def table():
    return [["remark", "t", "u"], *(["fine", t, t * t] for t in range(6))]


@pytest.mark.parametrize("error", ["#DIV/0!", "#N/A", "#NAME?", "#WERT!", "Err:502", "#####"])
@pytest.mark.parametrize(("row", "column"), [(1, 1), (1, 2), (2, 2), (6, 1), (6, 2)])
def test_an_error_value_is_not_measured_and_noted(read, error, row, column):
    rows = table()
    rows[row][column] = error
    for data in (read(rows), read([cells[1:] for cells in rows])):
        assert sorted(data.sample().points[:, 0]) == [t for t in range(6) if t != row - 1]
        assert any(f"{error} in row {row + 1}: taken as not measured" in note for note in data.notes)
        assert not data.units


def test_a_first_row_with_a_gap_or_a_slip_is_of_the_table(read):
    rows = table()
    for gap in ("", "NA"):
        rows[1][2] = gap
        assert read(rows).coords["t"].tolist() == list(range(6))
    rows[1][2] = "lost"
    with pytest.raises(ValueError, match="Row 2 has 'lost' in column 'u'"):
        read(rows)
    rows[1][1:] = "start", 0
    assert "row 2 has a value, but is taken as part of the heading" in read(rows).notes


def test_comments_and_totals_among_the_rows_are_noted(read):
    rows = [cells[1:] for cells in table()]
    rows[3][0] = "# 2"
    data = read([*rows, ["Total", 55]])
    assert data.coords["t"].tolist() == [0, 1, 3, 4, 5]
    assert {"row 4 is a comment: dropped", "row 8 says 'Total': dropped"} <= set(data.notes)
    assert read([*table(), ["Mean", 2.5, 9.2]]).count == 6
    runs = read([["run", "t", "u"], *([k // 3, k % 3, k] for k in range(6)), ["Total", "", 15]])
    assert [(run.name, run.count) for run in runs] == [("0", 3), ("1", 3)]


def test_a_zero_error_bar_counts_as_the_median(read):
    data = read([["t", "u", "u_sd"], *([t, t * t, bar] for t, bar in enumerate([0, 1, 2, 8, 0]))])
    samples = data.sample()
    assert samples.sigma[samples.points[:, 0].argsort(), 0].tolist() == [2, 1, 2, 8, 2]
    assert lattice_of(data).weights.ravel().tolist() == [1, 4, 1, 1 / 16, 1]
    assert "sigma of u: 0 in 2 of its values, taken as the median, 2" in data.notes
    assert not data.exact


def test_only_the_one_number_zero_says_that_a_field_is_exact(read):
    t = np.arange(5.0)
    data = Data({"t": t}, {"f": t, "u": t * t}, {"f": 0, "u": t})
    assert (data.exact, data.sample().sigma.min(), t[0]) == ({"f"}, 1, 0)
    rows = [["t", "f", "f_sd"], *([k, k * k, 0] for k in range(5))]
    with pytest.raises(ValueError, match=r"in row 2\. .* exact input, give the one number 0"):
        read(rows)
    assert read(rows, sigma={"f": 0}).exact == {"f"}


def test_error_bars_find_their_field_in_any_letter_case(read):
    assert list(read([["t", "mass", "Mass Sd"], *([t, t * t, 1 + t] for t in range(4))]).sigma) == ["mass"]
