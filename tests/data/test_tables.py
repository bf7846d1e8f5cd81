import numpy as np
import pandas as pd
import pytest

from pdejet import load

ROWS = [(t, x, 10 * t + x) for t in (0.0, 0.5, 2.0) for x in (-1.5, 0.25, 3.0, 1200.5)]


def table(header="t,x,u", separator=",", show=str, end="\n"):
    return end.join([header, *(separator.join(map(show, row)) for row in ROWS)]) + end


@pytest.fixture
def read(tmp_path):
    def read(text, name="table.csv", encoding="utf-8", **options):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return load(tmp_path / name, **options)

    return read


def assert_is_the_table(data):
    samples = data.sample()
    assert (list(data.coords), list(data.fields)) == (["t", "x"], ["u"])
    assert sorted(map(tuple, np.hstack([samples.points, samples.values]))) == ROWS


def matrix(corner, heading="{}"):
    lines = [",".join([corner, *(heading.format(t) for t in (0, 0.5, 2))])]
    return "\n".join(lines + [",".join(map(str, [x, x, 5 + x, 20 + x])) for x in (-1.5, 0.25, 3.0, 1200.5)])


FORMS = {
    "plain": table(),
    "tabs": table("t\tx\tu", "\t"),
    "aligned": table("#  t (s)   x (m)   u", "   ", "{:9.3e}".format)
    .replace("1.200e+03", "1200.5")
    .replace("1.206e+03", "1205.5")
    .replace("1.220e+03", "1220.5"),
    "european": table("t;x;u", ";", lambda v: str(v).replace(".", ",")),
    "european-thousands": table("t;x;u", ";", lambda v: f"{v:,}".translate(str.maketrans(",.", ".,"))),
    "quoted-thousands": table(show=lambda v: f'"{v:,}"'),
    "names-and-units": table("\ufeffTIME [s], Position (\u00b5m), U (m/s)", ", "),
    "title": "Run 7, 2024-05-01\n\n" + table(),
    "units-row": table("time,x,u\ns,m,K"),
    "empty-rows": table().replace("\n0.5", "\n\n,,\n0.5") + "\n\n",
    "comments": "# made by hand\n" + table().replace("\n2.0,0.25", "\n# restart\n2.0,0.25"),
    "fenced": f"```csv\n{table()}```\n",
    "old-mac": table(end="\r"),
    "trailing-separator": table(end=",\r\n"),
    "counter-and-notes": "\n".join([",t,x,u,remark", *(f"{i},{t},{x},{u},fine" for i, (t, x, u) in enumerate(ROWS))]),
    "matrix": matrix("x\\t"),
    "matrix-with-headings": matrix("x", "t={}"),
    "comsol": "% Model: m.mph\n% Nodes: 4\n% X   u (K) @ t=0   u (K) @ t=0.5   u (K) @ t=2\n"
    + matrix("").partition("\n")[2].replace(",", "   "),
}


@pytest.mark.parametrize("form", FORMS)
def test_ways_of_saving_one_table(read, form):
    assert_is_the_table(read(FORMS[form]))


def test_options_name_columns_whatever_they_are_called(read):
    text = table("Zeit,Ort (\u00b5m),Dichte")
    assert_is_the_table(read(text, encoding="latin-1", coords={"t": "zeit", "x": "Ort"}, fields={"u": "Dichte"}))
    assert_is_the_table(
        read(table("").lstrip(), coords={"t": "values[:,0]", "x": "values[:,1]"}, fields={"u": "values[:,2]"})
    )


def test_matrices_need_their_axes_named(read):
    with pytest.raises(ValueError, match="--coord t="):
        read(matrix(""))
    assert_is_the_table(read(matrix(""), coords={"t": "columns", "x": "rows"}))
    bare, ranges = "1 2 3\n4 5 6\n", {"t": (0, 1), "x": (5, 7)}
    with pytest.raises(ValueError, match="--axes"):
        read(bare, ranges=ranges)
    assert read(bare, ranges=ranges, axes=["t", "x"]).coords["x"].tolist() == [5, 6, 7]


def test_a_smooth_path_is_a_variable_and_not_a_position(read):
    t = np.linspace(0, 6, 50)
    data = read(pd.DataFrame({"t": t, "x": np.cos(t), "v": -np.sin(t), "v_sd": 0.1 + t}).to_csv(index=False))
    assert (list(data.coords), list(data.fields), list(data.sigma)) == (["t"], ["v", "x"], ["v"])


@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y"])
def test_dates_are_counted_in_a_stated_unit(read, spelling):
    days = pd.to_datetime(["2024-01-02", "2024-01-20", "2024-03-02"]).strftime(spelling)
    data = read("when,u\n" + "".join(f"{day},{i}\n" for i, day in enumerate(days)))
    assert data.coords["t"].tolist() == [0, 18, 60]
    assert "counted in days since 2024-01-02" in " ".join(data.notes)


def test_gaps_are_not_measured(read):
    assert read(table().replace(",0.25\n", ",\n").replace(",3.0\n", ",N/A\n")).count == 10


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (table().replace("0.5,3.0,8.0", "0.5,3.0,lost"), "Row 8 has 'lost' in column 'u'"),
        (table().replace("0.5,3.0,8.0", "0.5,3.0,inf"), "Row 8 has 'inf' in column 'u'"),
        (table()[:-10], "line 13 ends after 2 of 3"),
        ("t,x,u\n0,1,2\n1,1,3\n", "'x' is 1 in all"),
        ("date,u\n01/02/2024,1\n01/03/2024,2\n", "day or the month"),
        ('t,u\n0,"1,200"\n1,"2,300"\n2,5\n', "thousands or decimals"),
        ("year,day,u\n1,2,3\n4,5,6\n", "could each be t"),
        ("t,x,u\n0 s,1,2\n1 s,2,3\n", "'t' is text, such as '0 s'"),
        ("t,x,u\n", "no table"),
        ("", "is empty"),
    ],
)
def test_faults_name_their_place(read, text, cause):
    with pytest.raises(ValueError, match=cause):
        read(text)


@pytest.mark.parametrize("suffix", ["parquet", "xlsx"])
def test_binary_tables(tmp_path, suffix):
    frame, path = pd.DataFrame(ROWS, columns=["Time", "x", "u"]), tmp_path / f"table.{suffix}"
    frame.to_parquet(path) if suffix == "parquet" else frame.to_excel(path, startrow=2, startcol=1)
    assert_is_the_table(load(path))


def test_data_frames():
    frame = pd.DataFrame(ROWS, columns=["t", "x", "u"])
    for form in (frame, frame.set_index(["t", "x"])["u"], frame.pivot(index="x", columns="t", values="u")):
        assert_is_the_table(load(form))


def test_large_parquet_is_read_in_slices(tmp_path, monkeypatch):
    monkeypatch.setattr("pdejet.data.parquet.MOST_LOADED", 5)
    pd.DataFrame(ROWS, columns=["t", "x", "u"]).to_parquet(tmp_path / "rows.parquet", row_group_size=5)
    data = load(tmp_path / "rows.parquet")
    assert_is_the_table(data)
    for start, stop in ((3, 11), (1, 2), (11, 12), (0, 99)):
        assert data.fields["u"][start:stop].tolist() == [row[2] for row in ROWS[start:stop]]
