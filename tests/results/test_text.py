"""Names, units and messages stay text in LaTeX, figures, Markdown and CSV."""

import csv
import html
import io
import re
import shutil
import string
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from markdown_it import MarkdownIt

from pdejet import Data, Result, fit
from pdejet.expressions.letters import latex_text, portable
from pdejet.problem.terms import Names
from pdejet.results.tables import as_csv

NAMES = ["Höhe", "ϕ", "φ", "ϑ", "ς", "Δp", "µ", "Å", "Größe", "ễ", "ą", "ά", "T_außen", "скорость", "温度", "ẋ", "λ1"]
UNITS = ["µm", "°C", "Å", "kΩ", "k\u2126", "m⁻¹", "℃", "‰", "mol CO₂", "мм/c", "米", "$/h$", "a\tb", string.punctuation]


def result_with(name, unit):
    """The name serves a field, a coordinate and an unknown."""
    axis, unknown = f"x{name}", f"{name}_k"
    side, term = f"d({name}, t)", f"{unknown}*d({name}, {axis})^2"
    names, units = Names(("t", axis), (name,), unknowns=(unknown,)), {name: unit, axis: unit, "t": "s"}
    values = {"parameters": {unknown: 2.0}, "parameter_intervals": {unknown: (1.0, 3.0)}, "units": units}
    return Result({side: {term: 1.0, "1": 2.0}}, {side: {term: (0.5, 1.5), "1": (1, 3)}}, "found", "", names, **values)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles_and_loses_no_letter(tmp_path):
    results = [result_with(name, "m") for name in NAMES] + [result_with("u", unit) for unit in UNITS]
    letters = [chr(code) for code in (*range(0x530), *range(0x1E00, 0x2300), *range(0x3380, 0x33E0), 0xFF04, 0x1F600)]
    letters += [sign + accent for sign in string.punctuation for accent in "\u0301\u0328"]
    body = [result.to_tex() for result in results] + [f"${portable(latex_text(each))}^2$\n" for each in letters]
    lines = [r"\documentclass{article}\usepackage{amsmath}\begin{document}", *body, r"\end{document}"]
    (tmp_path / "all.tex").write_text("\n".join(lines), "utf-8")
    command = ["pdflatex", "-halt-on-error", "-interaction=batchmode", "-draftmode", "all.tex"]
    code = subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=120).returncode
    log = (tmp_path / "all.log").read_text("latin-1")
    assert code == 0, log[-1500:]
    assert not re.findall("Missing character.*|.*invalid in math mode", log)


@pytest.mark.parametrize(
    ("text", "latex"),
    [
        ("Höhe", r"H\ddot{o}he"),
        ("Ho\u0308he", r"H\ddot{o}he"),
        ("ϕφ", r"{\phi}{\varphi}"),
        ("\u212b\u2126", r"\mathring{A}{\Omega}"),
        ("CO₂", "CO{{}_{2}}"),
        ("Жук", r"\mathtt{Zhuk}"),
    ],
)
def test_letters_keep_their_look(text, latex):
    assert portable(latex_text(text)) == rf"\mathrm{{{latex}}}"


def test_a_notebook_keeps_the_letters_that_pdflatex_lacks():
    result = result_with("温度", "m")
    assert "温度" in result._repr_markdown_()
    assert r"\mathtt{WenDu}" in result.to_latex()


@pytest.mark.filterwarnings("error:Glyph")
def test_figures_draw_any_name():
    t = np.linspace(0, 3, 60)
    values = np.exp(-t) + np.random.default_rng(0).normal(0, 0.01, t.size)
    data = Data({"t": t}, {"温度": values}, units={"温度": r"$\nothing{$", "t": "秒"})
    result = fit(data, "温度_t = -ϕ*温度")
    for figure in (result.plot(), result.validate(data).plot()):
        figure.savefig(io.BytesIO(), format="png", dpi=20)
        assert figure.axes[0].get_ylabel().startswith("WenDu")


@pytest.mark.parametrize("message", ["Try u*u_x or u*u_xx.", "`a` ``b <i>c</i> | _d_ &amp; [e](f) \\", "a\n\n# b`"])
def test_markdown_shows_a_message_as_it_is(message):
    page = MarkdownIt().render(replace(result_with("u", "*a* `b` <i> [c](d)"), message=message)._repr_markdown_())
    assert html.unescape(re.search("<code>(.*)</code></p>\n$", page)[1]) == " ".join(message.split())
    assert re.findall(r"<(\w+)", page) == ["p", "p", "strong", "code"]


@pytest.mark.parametrize("splitter", ",;\t")
@pytest.mark.parametrize("before", ["", " ", "a;", "a; ", 'a;"', "a\t", "a\n", "a\r", "a,", ";\t"])
def test_no_cell_is_a_formula_however_a_spreadsheet_splits(before, splitter):
    texts = [f"{before}{sign}1+1" for sign in "=+-@\uff1d"]
    written = as_csv(["name", *texts], [["k", *texts], *([text] for text in texts)])
    cells = [cell for row in csv.reader(io.StringIO(written, newline=""), delimiter=splitter) for cell in row]
    assert not [cell for cell in cells if cell.lstrip(' \t\r\n"').startswith(tuple("=+-@\uff1d"))]


def test_plain_cells_and_negative_numbers_are_left_alone():
    assert as_csv(["u [m s-1]", "a;b"], [[-1.0, "D(x = -1)"]]) == "u [m s-1],a;b\n-1.0,D(x = -1)\n"
