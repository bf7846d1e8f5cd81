"""The report: the pictures that suit the data, then what was fitted."""

from __future__ import annotations

from matplotlib.figure import Figure

from pdejet.results.answer import Answer
from pdejet.results.plots import flow, images, posed, records, sparse, values
from pdejet.results.plots.page import PageBlock, note, page
from pdejet.results.plots.scene import Scene


def plot(result: Answer, experiment: int = 0) -> Figure:
    if result.path == "shooting":
        *model, last = result.lines()
        heading = ["; ".join(model), f"{last}   ({result.status}; {result.summary()})"]
        return page(heading, [*posed.blocks(result), *values.functions(result), *values.numbers_and_rivals(result)])
    scene, (*lines, last) = Scene(result, experiment), result.lines()
    remarks: list[str] = [result.status]
    if len(result.surfaces) > 1:
        remarks.append(f"experiment {experiment}")
    if run := result.run_name(experiment):
        remarks.append(f"run {run}")
    if len(scene.axes) == 1:
        fields = records.records(scene)
    else:
        measured = [name for name in scene.fields if len(scene.measured(name)[1])]
        fields = _unmeasured(scene, measured) + [block for name in measured for block in _in_space(scene, name)]
    blocks = [*fields, *values.functions(result, scene), *values.numbers_and_rivals(result)]
    return page([*lines, f"{last}   ({'; '.join(remarks)})"], [*map(note, scene.doubts), *blocks])


def _unmeasured(scene: Scene, measured: list[str]) -> list[PageBlock]:
    """A flow is drawn over each hidden field, and over a measured one that is named p."""
    velocity = flow.velocity(scene) if scene.has_plane else {}
    shown = [name for name in scene.fields if name not in measured or (velocity and name == "p")]
    return [block for name in shown for block in flow.blocks(scene, name, velocity)]


def _in_space(scene: Scene, name: str) -> list[PageBlock]:
    sensors, frames = len(scene.sensors), len(scene.frames)
    if scene.is_steady and len(scene.axes) == 2:
        return images.steady(scene, name)
    if len(scene.axes) > 2:
        is_sparse = sensors <= images.FEW and not scene.is_steady
        return (sparse.traces if is_sparse else images.sections)(scene, name) + images.film(scene, name, is_sparse)
    if min(sensors, frames) > images.FEW:
        return images.dense(scene, name)
    return (sparse.traces if sensors < frames else sparse.profiles)(scene, name)
