"""What a simulation needs besides the equation: the user's start, box, edges and inputs, or else those of a run."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from pdejet.data.samples import Samples
from pdejet.expressions.geometry import limits
from pdejet.expressions.tree import Derivative
from pdejet.prediction.curved import crossings, poles, require_real, seam
from pdejet.prediction.grid import NodeGrid, Poles, even, mesh
from pdejet.prediction.holes import gaps, holes, occupied
from pdejet.prediction.signals import KnownSignal, given
from pdejet.prediction.system import Dynamics

STEADY = 0.01  # of a field's range: an edge that moves less over the data's second half may be held after their end
SLACK = 1e-6  # of the data's span: a time or place so little outside it differs only by rounding
PROBES, MOMENTS = 9, 65  # places along each axis, and times, at which an edge is looked at: enough to see it move
Hole = Callable[[np.ndarray], np.ndarray]


class ConditionSource(Protocol):
    """An experiment, which supplies what the user does not."""

    @property
    def box(self) -> np.ndarray: ...

    @property
    def samples(self) -> Samples: ...

    def signal(self, field: str, part: str | tuple[int, int]) -> KnownSignal:
        """For the "start", the "rim" of holes, an "input", or the edge (space axis, side)."""


class Edge(NamedTuple):
    kind: str  # "periodic", "zero-flux", "open", "pole", "slope", "value" or "data"
    signal: KnownSignal | None = None


@dataclass
class Conditions:
    """box: (2, axes), with the first and last time of the simulation.
    start: for each part of the state, its signal and how often that is differentiated in time.
    lead: how long the start's signals are followed, since a delay has no past to look at until then.
    edges: by field, space axis and side.
    """

    box: np.ndarray
    start: dict[Derivative, tuple[KnownSignal, int]] = field(default_factory=dict)
    lead: float = 0.0
    edges: dict[tuple[str, int, int], Edge] = field(default_factory=dict)
    inputs: dict[str, KnownSignal] = field(default_factory=dict)
    hole: Hole | None = None
    rims: dict[str, KnownSignal] = field(default_factory=dict)
    poles: Poles = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def periodic(self) -> list[bool]:
        wrapped = {axis for (_, axis, _), edge in self.edges.items() if edge.kind == "periodic"}
        return [axis in wrapped for axis in range(self.box.shape[1] - 1)]

    def grid(self, cells: int) -> NodeGrid:
        return NodeGrid(self.box[:, 1:], cells, self.periodic, self.poles)

    def started(self, moments: Any, places: np.ndarray) -> np.ndarray:
        """The state by the start's signals, as (moments, parts, places)."""
        flat = (0,) * places.shape[1]
        return np.stack([signal.on(moments, places, (n, *flat)) for signal, n in self.start.values()], axis=1)


def conditions(
    system: Dynamics,
    run: ConditionSource,
    span: tuple[float, float],
    initial: Any,
    box: Any,
    boundary: Any,
    inputs: Any,
) -> Conditions:
    """The run is asked only for what is missing, since its first use can be slow."""
    axes, boxed = system.names.axes, _mapping("box", box, system.names.axes[1:])
    ends = [checked_ends(axis, boxed[axis]) if axis in boxed else run.box[:, k + 1] for k, axis in enumerate(axes[1:])]
    found = Conditions(np.array([span, *ends], dtype=float).T)
    require_real(system.names, found.box)
    if (axes[0], 0) in poles(system.names, found.box):  # A steady line sets out from beside its singular centre.
        found.box[0, 0] += SLACK * np.ptp(span)
    seams = _seams(found, system, run, boxed)
    found.poles = crossings(system.names, found.box, seams)
    if not system.is_steady and any(len(turned) > 1 for turned in found.poles.values()):
        raise ValueError(
            "The cells round the centre of a whole ball are too narrow to be followed in time. Leave the centre out "
            "of the data, or pass a box= whose radius starts above 0."
        )
    _set_start(found, system, run, initial)
    _set_edges(found, system, run, boundary, seams)
    _set_inputs(found, system, run, inputs)
    if len(axes) > 1 and not boxed:
        found.hole = holes(occupied(run.samples, system.names, system.fields)[:, 1:], run.box[:, 1:], system.names)
    if found.hole:
        remedy = "Pass box= to simulate a box with no holes"
        found.rims = {f: _held(found, run, f, "rim", "the rims of the data's holes", remedy) for f in system.fields}
        found.notes.append("The data have holes. Their rims follow the data, and inside them the fields are NaN.")
    elif system.is_steady:
        _require_fixed(found, system)
    for k, axis in enumerate(axes[1:]):
        if found.periodic[k] and axis not in boxed:
            _join(found, k + 1, seams[axis] if axis in seams else _missing_cell(run, system.fields[0], k))
    return found


def _seams(found: Conditions, system: Dynamics, run: ConditionSource, boxed: Collection[str]) -> dict[str, float]:
    """For each angle that goes all the way round, how much the box lacks of a whole turn."""
    seams = {}
    for axis, period in system.names.periods.items():
        k = system.names.axes.index(axis)
        if axis not in boxed:
            seams[axis] = seam(np.r_[run.samples.points[:, k], found.box[:, k]], period)
        elif (turns := np.ptp(found.box[:, k]) / period) > 1 + SLACK:
            raise ValueError(f"box[{axis!r}] spans more than a whole turn, which is {period:.6g}. Shorten it.")
        elif turns > 1 - SLACK:
            seams[axis] = 0.0
    return {axis: gap for axis, gap in seams.items() if gap is not None}


def _join(found: Conditions, axis: int, cell: float) -> None:
    """Lengthen a periodic axis by the cell that the data leave out, and continue each signal across that."""
    if not cell:
        return
    ends = axis, found.box[:, axis].copy(), cell
    found.start = {part: (signal.joined(*ends), n) for part, (signal, n) in found.start.items()}
    found.edges = {key: Edge(kind, signal and signal.joined(*ends)) for key, (kind, signal) in found.edges.items()}
    found.inputs = {name: signal.joined(*ends) for name, signal in found.inputs.items()}
    found.box[1, axis] += cell


def _require_fixed(found: Conditions, system: Dynamics) -> None:
    """A steady field that enters only by its derivatives needs its value at some edge."""
    held = {name for (name, *_), edge in found.edges.items() if edge.kind in ("value", "data")}
    if loose := [name for name in system.fields if name not in held and Derivative(name) not in system.jets]:
        raise ValueError(
            f"No edge sets the value of {loose[0]}, so the equation fixes it only up to a constant. Give its value at "
            "an edge by boundary=, within a box= that has one."
        )


def _set_start(found: Conditions, system: Dynamics, run: ConditionSource, initial: Any) -> None:
    axes, spell = system.names.axes, system.names.spell_factor
    takes = {axis: k for k, axis in enumerate(axes) if k or system.lags}
    signals = _signals("initial", initial, list(map(spell, system.state)), takes, found.box)
    for part in system.state:
        if spell(part) in signals:
            found.start[part] = signals[spell(part)], 0
        elif part.field in signals:
            found.start[part] = signals[part.field], len(part.axes)
            if not system.lags:
                found.notes.append(f"{spell(part)} starts at 0, since initial does not give it.")
        else:
            first_frame = np.c_[found.box[[0, 0], 0], found.box[:, 1:]]
            if not system.is_steady:  # The start of a steady field is only a first guess.
                _require_inside(first_frame, run, f"the start of {spell(part)}", f"initial={{{spell(part)!r}: ...}}")
            found.start[part] = run.signal(part.field, "start"), len(part.axes)
    if system.lags and not signals:
        found.lead = max(system.lags.values())


def _set_inputs(found: Conditions, system: Dynamics, run: ConditionSource, inputs: Any) -> None:
    axes, fields = system.names.axes, system.names.fields
    allowed = [name for name in fields if name not in system.fields]
    signals = _signals("inputs", inputs, allowed, system.takes, found.box)
    for name in system.inputs:
        if name not in signals:
            remedy = f"inputs={{{name!r}: lambda {', '.join(system.takes)}: ...}}"
            _require_inside(found.box[:, system.is_steady :], run, f"the input {name}", remedy)
            logged = run.samples.points[~np.isnan(run.samples.values[:, fields.index(name)]), 0]
            for first, last in gaps(logged):
                if found.box[0, 0] < last and first < found.box[1, 0]:
                    raise ValueError(
                        f"The input {name} was not logged from {axes[0]} = {first:g} to {last:g}. End the times "
                        f"before that, or pass {remedy}."
                    )
        found.inputs[name] = signals.get(name) or run.signal(name, "input")


def _set_edges(
    found: Conditions, system: Dynamics, run: ConditionSource, boundary: Any, seams: Collection[str]
) -> None:
    axes = system.names.axes
    natural = {(axes[axis + 1], side): "pole" for axis, side in found.poles}
    natural |= {(name, side): "periodic" for name in seams for side in (0, 1)}
    if len(axes) == 1 and boundary is not None:
        raise ValueError("This equation has no space, and so no boundary. Leave boundary out.")
    by_edge = boundary if isinstance(boundary, Mapping) else dict.fromkeys(axes[1:], boundary)
    _mapping("boundary", by_edge, [axis + sign for axis in axes[1:] for sign in ("", "-", "+")])
    for axis, name in enumerate(axes[1:]):
        for side, label in enumerate((f"{name}-", f"{name}+")):
            stated = by_edge.get(label, by_edge.get(name))
            stated = stated[side] if isinstance(stated, tuple | list) and len(stated) == 2 else stated
            is_closed = (name, 0) in natural and (name, 1) in natural
            is_named = label in by_edge or (is_closed and by_edge is boundary)
            by_field = isinstance(stated, Mapping) and stated and set(stated) <= set(system.fields)
            for f in system.fields:
                edge = _edge(f"The boundary at {label}", stated.get(f) if by_field else stated, f, system, found.box)
                if edge.kind == "periodic" and name in limits(system.names.geometry, axes[1:]):
                    raise ValueError(f"{name} cannot be periodic. Give boundary= by axis, or leave it out.")
                if (name, side) in natural:
                    if edge.signal and is_named:
                        raise ValueError(
                            f"{label} is no edge, but a centre, a pole or the seam of a whole turn. Leave it out of "
                            "boundary=, or pass a box= that ends before it."
                        )
                    edge = Edge(natural[name, side])
                elif edge.kind == "data" and not system.highest(axis + 1, f):
                    edge = Edge("zero-flux")  # Nothing reads it.
                elif edge.kind == "zero-flux" and system.highest(axis + 1, f) == 1:
                    edge = Edge("open")  # A first derivative cannot be held at 0 where the flow leaves.
                elif edge.kind == "data":
                    remedy = 'boundary="periodic", "zero-flux" or a dict by edge'
                    _require_inside(found.box[:, 1:], run, f"the edge {label}", remedy)
                    signal = _held(found, run, f, (axis, side), f"the data's edge {label}", f"Pass {remedy}")
                    edge = Edge("data", signal)
                found.edges[f, axis, side] = edge
        if len({edge.kind == "periodic" for key, edge in found.edges.items() if key[1] == axis}) > 1:
            raise ValueError(f"{name} must be periodic at both ends and for all fields, or not at all.")


def _edge(label: str, stated: Any, name: str, system: Dynamics, box: np.ndarray) -> Edge:
    if stated is None or (isinstance(stated, str) and stated in ("data", "periodic", "zero-flux")):
        return Edge(stated or "data")
    kind, value = next(iter(stated.items())) if isinstance(stated, Mapping) and len(stated) == 1 else ("value", stated)
    if kind not in ("value", "slope") or isinstance(value, str | Mapping):
        raise ValueError(
            f'{label} must be "periodic", "zero-flux", "data", a value, {{"slope": value}} or a dict of those by '
            f"field, not {stated!r}."
        )
    return Edge(kind, given(label, value, system.takes, box, _complex(name)[1]))


def _held(
    found: Conditions, run: ConditionSource, name: str, part: str | tuple[int, int], label: str, remedy: str
) -> KnownSignal:
    """The run's signal, if it lasts long enough or has come to rest."""
    signal, (first, last) = run.signal(name, part), run.box[:, 0]
    is_early, is_late = found.box[:, 0] * (-1, 1) > run.box[:, 0] * (-1, 1) + SLACK * (last - first)
    if not (is_early or is_late):
        return signal
    places = _probes(found.box, part if isinstance(part, tuple) else None)
    places = places[found.hole(places)] if found.hole and part == "rim" else places
    table = signal.on(
        np.linspace(first if is_early else (first + last) / 2, last, MOMENTS), places, (0,) * len(run.box.T)
    )
    size = np.ptp(signal.values(run.samples.points[: MOMENTS * PROBES], (0,) * len(run.box.T)))
    if not table.size or np.ptp(table, axis=0).max() > STEADY * size:
        raise ValueError(f"{name} at {label} is known only from time {first:g} to {last:g}, and not steady. {remedy}.")
    found.notes.append(f"{name} at {label} is held at its steady value outside the data's times.")
    return signal


def _probes(box: np.ndarray, edge: tuple[int, int] | None) -> np.ndarray:
    along = even(box[:, 1:], PROBES)
    if edge:
        along[edge[0]] = box[[edge[1]], edge[0] + 1]
    return mesh(along)


def _missing_cell(run: ConditionSource, name: str, axis: int) -> float:
    """A periodic grid usually leaves out its last node. It does not if the field is the same at the two ends."""
    steps = np.diff(np.unique(run.samples.points[:, axis + 1]))
    if np.ptp(steps) > steps.mean() / 2:
        return 0.0
    moments, flat = even(run.box, MOMENTS)[0], (0,) * len(run.box.T)
    low, high = (run.signal(name, (axis, k)).on(moments, _probes(run.box, (axis, k)), flat) for k in (0, 1))
    inner = _probes(run.box, (axis, 1))
    inner[:, axis] -= steps.mean()
    stride = high - run.signal(name, "input").on(moments, inner, flat)
    return 0.0 if np.sum((low - high) * stride) < np.sum(stride**2) / 2 else float(steps.mean())


def _require_inside(box: np.ndarray, run: ConditionSource, what: str, remedy: str) -> None:
    """Of the last axes of the run's box."""
    low, high = run.box[:, -box.shape[1] :]
    if (box < low - SLACK * (high - low)).any() or (box > high + SLACK * (high - low)).any():
        spans = ", ".join(f"{a:g} to {b:g}" for a, b in zip(low, high, strict=True))
        raise ValueError(f"The data give {what} only within their own span, {spans}. Pass {remedy}.")


def _complex(name: str) -> tuple[str, Any]:
    """For re(u)_t, that is u_t and the function that takes its real part."""
    match = re.fullmatch(r"(re|im)\((.*)\)(.*)", name)
    return (match[2] + match[3], np.real if match[1] == "re" else np.imag) if match else (name, None)


def _signals(
    option: str, stated: Any, names: list[str], takes: dict[str, int], box: np.ndarray
) -> dict[str, KnownSignal]:
    stated = _mapping(option, stated, list(dict.fromkeys([*names, *(_complex(name)[0] for name in names)])))
    keys = {name: (name, None) if name in stated else _complex(name) for name in names}
    return {
        name: given(f"{option}[{k!r}]", stated[k], takes, box, part) for name, (k, part) in keys.items() if k in stated
    }


def _mapping(option: str, stated: Any, allowed: Collection[str]) -> Mapping[str, Any]:
    if stated is not None and not isinstance(stated, Mapping):
        raise TypeError(f"{option} must be a dict with keys among {list(allowed)}, not a {type(stated).__name__}.")
    if strange := [key for key in stated or {} if key not in allowed]:
        raise ValueError(f"{option} names {strange[0]!r}, but this equation takes only {list(allowed)}.")
    return stated or {}


def checked_ends(axis: str, pair: Any, may_be_far: bool = False) -> np.ndarray:
    try:
        ends = np.asarray(pair, dtype=float)
    except (TypeError, ValueError):
        ends = np.empty(0)
    if ends.shape != (2,) or not ((may_be_far or np.isfinite(ends).all()) and ends[0] < ends[1]):
        raise ValueError(f"box[{axis!r}] must be (low, high), finite and with low below high, not {pair!r}.")
    return ends
