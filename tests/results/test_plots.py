"""What the pictures draw. Results are made from formulas, so the fit and the simulation are known exactly."""

import io
import time
import warnings
from dataclasses import replace

import numpy as np
import pytest

from pdejet import Data, Result, fit
from pdejet.data.samples import Samples
from pdejet.expressions.curves import Cosines, Curve
from pdejet.problem.terms import Names
from pdejet.results import plots
from pdejet.results.plots import simulating
from pdejet.results.surface import Surface

OFFSET = 0.25  # of the simulation from the truth


def truth(t, x, *more):
    return np.exp(-t) * np.sin(x) + sum(more) / 10


class Exact(Result):
    """Its fit is the truth, plus a ripple that vanishes at whole values of x."""

    ripple = 0.0

    def predict(self, coords, terms=None, **_):
        return {"u": truth(*coords.values()) + self.ripple * np.sin(np.pi * coords["x"]) ** 2}

    def simulate(self, times=None, **_):
        space = np.linspace(*self.surface(0).box[:, 1:], 40).T
        grid = np.meshgrid(times, *space, indexing="ij", sparse=True)
        return Data(dict(zip(self.names.axes, grid, strict=True)), {"u": truth(*grid) + OFFSET})


def exact(points, **more):
    surface = Surface([], Samples(points, truth(*points.T)[:, None]))
    names = Names(tuple("txyz"[: points.shape[1]]), ("u",))
    return Exact({"u_t": {"u_xx": 1.0}}, {"u_t": {"u_xx": (0.9, 1.2)}}, "found", "", names, surfaces=[surface], **more)


def grid(**axes):
    """Each axis is given as its end and its count."""
    levels = [np.linspace(0, *end_and_count) for end_and_count in axes.values()]
    return np.stack(np.meshgrid(*levels, indexing="ij"), axis=-1).reshape(-1, len(axes))


def titled(figure):
    return {panel.get_title(): panel for panel in figure.axes}


def drawn(panel, kind):
    return [line.get_xydata().T for line in panel.lines if line.get_gid() == kind]


def images(figure, kind):
    return [image for panel in figure.axes for image in panel.images if image.get_gid() == kind]


def words(figure):
    return " ".join(text.get_text() for panel in figure.axes for text in panel.texts).replace("\n", " ")


def test_a_few_sensors_are_traces_against_the_fit_and_the_simulation():
    panels = titled(exact(grid(t=(2, 60), x=(4, 5))).plot())
    for x, (t, u) in enumerate(drawn(panels["u: data and fit"], "data")):
        np.testing.assert_allclose(u, truth(t, x))
    assert x == 4
    for x, (t, u) in enumerate(drawn(panels["u: data and simulation"], "simulation")):
        np.testing.assert_allclose(u, truth(t, x) + OFFSET, atol=0.01)
    np.testing.assert_allclose(np.array(drawn(panels["u: data − simulation"], "data"))[:, 1], -OFFSET, atol=0.01)


def test_a_fit_that_is_absurd_only_between_the_sensors_looks_absurd():
    result = exact(grid(t=(2, 60), x=(4, 5)))
    result.ripple = 50
    panels = titled(figure := result.plot())
    assert np.abs(np.array(drawn(panels["u: data − fit"], "data"))[:, 1]).max() < 1e-9
    assert panels["u: between the sensors"].get_ylim()[1] > max(
        u.max() for _, u in drawn(panels["u: between the sensors"], "fit")
    )
    assert all(u.max() > 49 for _, u in drawn(panels["u: between the sensors"], "fit"))
    assert images(figure, "fit")[0].norm.vmax > 49


def test_a_few_frames_are_profiles():
    panels = titled(exact(grid(t=(2, 3), x=(4, 40))).plot())
    profiles = drawn(panels["u: data and fit"], "fit")
    assert len(profiles) == 3
    for t, (x, u) in enumerate(profiles):
        assert len(x) > 4 * 40
        np.testing.assert_allclose(u, truth(t, x))
    assert panels["u: between the frames"].get_xlabel() == "t"


def test_scattered_samples_fill_an_image_and_leave_a_hole_blank():
    points = np.random.default_rng(0).uniform(0, [2, 4], (4000, 2))
    figure = exact(points[np.hypot(points[:, 0] - 1, points[:, 1] / 2 - 1) > 0.3]).plot()
    data, fitted = (images(figure, kind)[0].get_array() for kind in ("data", "fit"))
    assert data.mask[len(data) // 2, len(data) // 2]
    assert 0.03 < data.mask.mean() < 0.08
    assert np.abs(data - fitted).mean() < 0.02
    assert fitted[0, len(data) * 2 // 5] == pytest.approx(1, abs=0.02)  # Time runs up, and space across.
    assert images(figure, "data − simulation")[0].get_array().mean() == pytest.approx(-OFFSET, abs=0.01)
    assert any(title.startswith("u at t ≈ 1") for title in titled(figure))


@pytest.mark.parametrize("depth", [{}, {"z": (1, 3)}], ids=["2-D", "3-D"])
def test_a_film_is_frames_in_their_true_shape(depth):
    figure = exact(grid(t=(2, 9), x=(4, 25), y=(1, 7), **depth)).plot()
    frames = images(figure, "data")
    assert [image.axes.get_title() for image in frames] == [
        f"t = {t}" + ", z = 0.5" * len(depth) for t in (0, 0.5, 1, 1.5, 2)
    ]
    assert len({(image.norm.vmin, image.norm.vmax) for image in frames + images(figure, "simulation")}) == 1
    for data, fitted in zip(frames, images(figure, "fit"), strict=True):
        assert np.abs(data.get_array().filled(np.inf) - fitted.get_array()).max() < 0.1
    figure.draw_without_rendering()
    assert frames[0].axes.bbox.width / frames[0].axes.bbox.height == pytest.approx(4, rel=0.01)


def test_a_few_sensors_on_a_plate_are_traces_too():
    figure = exact(grid(t=(2, 30), x=(4, 3), y=(1, 2))).plot()
    assert len(drawn(titled(figure)["u: data and fit"], "data")) == 6
    first, *others = images(figure, "fit")
    assert len(others) == 4
    np.testing.assert_allclose((dots := first.axes.collections[0]).get_array(), truth(0, *dots.get_offsets().T))


@pytest.mark.parametrize(
    "points", [grid(t=(2, 30), x=(4, 5)), grid(t=(2, 20), x=(4, 20)), grid(t=(2, 3), x=(4, 5), y=(1, 5))]
)
def test_a_failed_simulation_says_why(points, monkeypatch):
    def fail(*_, **__):
        raise FloatingPointError("It blew up.")

    monkeypatch.setattr(Exact, "simulate", fail)
    figure = exact(points).plot()
    assert "No simulation. It blew up." in words(figure)
    assert images(figure, "fit")
    assert not images(figure, "simulation")


def test_a_slow_simulation_is_given_up(result, monkeypatch):
    monkeypatch.setattr(simulating, "PATIENCE", 0.05)
    slow = replace(result, coefficients={"u_t": {"u_x": -1e5, "u_xxx": 1e3}}, intervals={})
    begin = time.monotonic()
    assert "It takes over 0.05 s." in words(slow.plot())
    assert time.monotonic() - begin < 10


def test_a_doubt_of_the_simulation_is_under_the_heading(monkeypatch):
    def doubtful(self, times, simulate=Exact.simulate, **_):
        warnings.warn("It did not settle.", RuntimeWarning, stacklevel=1)
        return simulate(self, times)

    monkeypatch.setattr(Exact, "simulate", doubtful)
    assert exact(grid(t=(2, 3), x=(4, 20))).plot().subfigs[0].texts[0].get_text() == "It did not settle."


def test_axes_and_values_carry_units():
    panels = titled(exact(grid(t=(2, 20), x=(4, 20)), units={"t": "s", "x": "mm", "u": "K"}).plot())
    assert (panels["u: data"].get_xlabel(), panels["u: data"].get_ylabel()) == ("x (mm)", "t (s)")
    assert panels["u at t = 2 s"].get_ylabel() == "u (K)"
    (label,) = panels["Values"].get_yticklabels()
    assert label.get_text().endswith(" mm²/s")
    np.testing.assert_allclose(panels["Values"].lines[0].get_xdata(), [-10, 20])


@pytest.mark.parametrize("points", [grid(t=(2, 30), x=(4, 5)), grid(t=(2, 3), x=(4, 5), y=(1, 5))])
def test_dollar_signs_stay_text(points):
    """Read as mathematics, these would not parse."""
    figure = exact(points, units=dict.fromkeys("txu", r"$\frac_$")).plot()
    figure.savefig(io.BytesIO(), format="png")
    assert any(r"\$\frac_\$" in panel.get_xlabel() for panel in figure.axes)


@pytest.mark.parametrize("arguments", ["x", "xt", "xtu"])
def test_functions_are_drawn_with_their_bands(arguments):
    basis = Cosines(tuple(arguments), (0,) * len(arguments), (4,) * len(arguments), 2)
    curve = Curve(basis, np.ones(len(basis.modes)), 0.1 * np.eye(len(basis.modes), 1))
    figure = exact(grid(t=(2, 3), x=(4, 20)), profiles={"u_t": {"u_xx": curve}}).plot()
    first, *band = (panel for title, panel in titled(figure).items() if title.startswith("c1(x"))
    assert "of u_xx in u_t" in first.get_title()
    if band:
        np.testing.assert_allclose(band[0].collections[0].get_array(), 0.1)
    else:
        np.testing.assert_allclose(first.lines[0].get_ydata(), curve(first.lines[0].get_xdata()))
        x, edge = first.collections[0].get_paths()[0].vertices.T
        np.testing.assert_allclose(np.abs(edge - curve(x)), 0.1)


def test_records_show_inputs_hidden_fields_and_a_portrait():
    t = np.linspace(0, 12, 700)
    y = np.sin(2 * t) - 0.5 * np.sin(t) + np.random.default_rng(0).normal(0, 0.01, t.size)
    data = Data({"t": t}, {"y": y, "f": np.sin(t)})
    panels = titled(fit(data, ["y_t = z", "z_t = -k*y + b*f"], progress=False).plot())
    assert {"f: input", "f: taken as exact", "z: not measured", "y: where the fit is worst"} <= set(panels)
    for kind in ("fit", "simulation"):
        ((times, z),) = drawn(panels["z: fit"], kind)
        np.testing.assert_allclose(z, 2 * np.cos(2 * times) - 0.5 * np.cos(times), atol=0.02)
        ((across, up),) = drawn(panels["Phase portrait"], kind)
        assert (across[0], up[0]) == pytest.approx((0, 1.5), abs=0.02)


def test_a_lone_field_goes_against_its_rate():
    t = np.linspace(0, 10, 200)
    data = Data({"t": t}, {"y": np.sin(2 * t) + np.random.default_rng(0).normal(0, 0.01, t.size)})
    portrait = titled(fit(data, "y_tt = -k*y", progress=False).plot())["Phase portrait"]
    assert portrait.get_ylabel() == "y_t"
    for kind in ("fit", "simulation"):
        ((y, rate),) = drawn(portrait, kind)
        np.testing.assert_allclose(np.hypot(y, rate / 2), 1, atol=0.01)


def test_a_saved_discovery_shows_its_simulation_values_and_rivals(result):
    panels = titled(figure := result.plot())
    assert np.abs(images(figure, "data − simulation")[0].get_array()).mean() < 0.01
    assert [bar.get_width() for bar in panels["Rivals"].patches] == [other.gap for other in result.alternatives[:6]]
    assert len(panels["Values"].get_yticklabels()) == 2
    assert "Losses" not in panels
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_the_history_is_a_plot_of_its_own(result):
    panels = titled(plots.history(result))
    np.testing.assert_array_equal(panels["Losses"].lines[0].get_ydata(), result.history["data_loss"])
    assert "u_t: u_xx" in [label.get_text() for label in panels["Active terms"].get_yticklabels()]
    with pytest.raises(ValueError, match=r"no history.*'weak'"):
        plots.history(replace(result, records={}, path="weak"))
