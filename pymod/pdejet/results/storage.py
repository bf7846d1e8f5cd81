"""The .pdejet file: a NumPy .npz archive of plain arrays, one of which is a JSON description. See docs/publish.md.

Format 4 has these entries, for experiment E and its piece P:

pdejet: UTF-8 JSON with the `version`, the `answer`, the `names` (with the geometry, the radius and the time), the
    column names of the `history`, the labels of the `covariance`, the units and shape of each piece in `surfaces` and
    of each pressure in `hidden`, each experiment's box in `extents`, the `log_likelihood` and the `trail`.
covariance: that of all fitted numbers. A label that ends in #N is a function's weight.
curves/N/weights, curves/N/root: a function's weights, and a root of their covariance at the 95% level. The answer has
    its `key`, its `arguments`, their range `low` to `high`, and the `highest` mode.
E/P/knots/F, E/P/polynomials/F: in time alone, the spline of field F, as `x` and `c` of SciPy's `PPoly`.
E/P/knots/A, E/P/weights: with space, the knots along axis A and the coefficients of SciPy's `NdBSpline`, whose
    `degrees` are in `surfaces`. E/hidden/* has the same for a hidden pressure.
E/P/weights, E/P/state/*: a network. Only a user's own module has a state.
E/points, E/values, E/sigma: up to 20,000 samples and five thinned frames of a film, and any error bars.
history/N: column N of the history.

A stated problem keeps its statements, values and samples, and is solved again when it is asked.

Format 3 is always flat and in time, and has no stated problems, error bars, `given` or `statistics`. Format 2 has no
splines in space either. Format 1 has no units, unknowns, functions, splines or covariance, and may lack `extents`. A
file without a trail or a log likelihood opens with an empty one and None.
"""

from __future__ import annotations

import io
import json
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, TypeVar

import numpy as np

from pdejet.expressions.curves import Cosines, Curve
from pdejet.files import atomically, refuse_existing
from pdejet.problem.terms import Functions, Names
from pdejet.ranks import Ranks
from pdejet.results.answer import NAMED, PLAIN, Alternative, Answer, Stage, Uncertainty

if TYPE_CHECKING:
    from torch import nn

VERSION = 4
Arrays = dict[str, np.ndarray]
Kind = TypeVar("Kind", bound=Answer)


def save(result: Answer, path: str | PathLike[str], overwrite: bool) -> None:
    if not overwrite:
        refuse_existing(Path(path))
    with atomically(Path(path)) as file:
        _write(result, file)


def load(kind: type[Kind], path: str | PathLike[str], surrogate: nn.Module | None, functions: Functions) -> Kind:
    with Path(path).open("rb") as file:
        return _whole(kind, file, str(path), surrogate, functions)


def load_answer(path: str | PathLike[str]) -> Answer:
    """Without its surfaces, and so without importing torch."""
    with Path(path).open("rb") as file:
        return _read(Answer, file, str(path), lambda *_: ())


def shared(result: Kind, ranks: Ranks, surrogate: nn.Module | None) -> Kind:
    """Rank 0's result, on every rank."""
    if ranks.size == 1:
        return result
    buffer = io.BytesIO()
    if ranks.rank == 0:
        _write(result, buffer)
    content = ranks.gather(np.frombuffer(buffer.getvalue(), np.uint8))[0].tobytes()
    return _whole(type(result), io.BytesIO(content), "Rank 0's result", surrogate, result.functions)


def _write(result: Answer, file: BinaryIO) -> None:
    from pdejet.results.saved_surfaces import described

    arrays: Arrays = {f"history/{number}": column for number, column in enumerate(result.records.values())}
    arrays["covariance"] = result.uncertainty.matrix
    description = {
        "version": VERSION,
        "answer": {name: getattr(result, name) for name in (*PLAIN, *NAMED)}
        | {"alternatives": list(map(asdict, result.alternatives))},
        "covariance": list(result.uncertainty.labels),
        "names": asdict(result.names),
        **described(result.surfaces, arrays),
        "history": list(result.records),
        "log_likelihood": result.log_likelihood,
        "trail": result.stages,
    }
    text = np.frombuffer(json.dumps(description, default=partial(_describe_curve, arrays)).encode(), np.uint8)
    np.savez_compressed(file, **arrays, pdejet=text)  # type: ignore[arg-type]


def _whole(kind: type[Kind], file: BinaryIO, path: str, surrogate: nn.Module | None, functions: Functions) -> Kind:
    from pdejet.results.saved_surfaces import restored, with_module

    result = _read(kind, file, path, restored)
    result.functions = functions
    if surrogate is not None:
        result.surfaces = with_module(result.surfaces, surrogate)
    return result


def _read(kind: type[Kind], file: BinaryIO, path: str, surfaces: Callable[..., Any]) -> Kind:
    try:
        arrays = dict(np.load(file))
        description = json.loads(arrays["pdejet"].tobytes())
        result = None if description["version"] > VERSION else _result(kind, description, arrays, surfaces)
    except Exception as error:
        raise ValueError(f"{path} is damaged, or is not a saved pdejet result. Restore it, or run again.") from error
    if result is None:
        raise ValueError(
            f"{path} has format {description['version']}, and this pdejet reads up to {VERSION}. Upgrade it."
        )
    return result


def _describe_curve(arrays: Arrays, function: Any) -> dict[str, Any]:
    """Nothing for a band, which its curve gives."""
    if not isinstance(function, Curve):
        return {}
    key = f"curves/{len(arrays)}"
    arrays |= {f"{key}/weights": function.weights, f"{key}/root": function.root}
    return {"key": key, **asdict(function.basis)}


def _value(entry: Any, arrays: Arrays) -> Any:
    """A number, a function, or a list of those."""
    if not isinstance(entry, dict):
        return [_value(saved, arrays) for saved in entry] if isinstance(entry, list) else entry
    basis = Cosines(tuple(entry["arguments"]), tuple(entry["low"]), tuple(entry["high"]), entry["highest"])
    return Curve(basis, arrays[f"{entry['key']}/weights"], arrays[f"{entry['key']}/root"])


def _interval(value: Any, entry: Any) -> Any:
    if isinstance(value, list):
        return list(map(_interval, value, entry))
    return value.band if isinstance(value, Curve) else tuple(entry)


def _result(kind: type[Kind], description: dict[str, Any], arrays: Arrays, surfaces: Callable[..., Any]) -> Kind:
    answer = description["answer"]
    answer["intervals"] = {
        side: {t: tuple(pair) for t, pair in terms.items()} for side, terms in answer["intervals"].items()
    }
    answer["alternatives"] = [Alternative(**other) for other in answer["alternatives"]]
    if description["version"] > 1:
        answer["parameters"] = values = {name: _value(saved, arrays) for name, saved in answer["parameters"].items()}
        answer["parameter_intervals"] = {
            n: _interval(values[n], saved) for n, saved in answer["parameter_intervals"].items()
        }
        answer["profiles"] = {
            side: {term: _value(saved, arrays) for term, saved in terms.items()}
            for side, terms in answer["profiles"].items()
        }
        answer["uncertainty"] = Uncertainty(description["covariance"], arrays["covariance"])
    records = {name: arrays[f"history/{number}"] for number, name in enumerate(description["history"])}
    answer["log_likelihood"] = description.get("log_likelihood")
    answer["stages"] = [Stage(*row) for row in description.get("trail", ())]
    roles: dict[str, Any] = {role: tuple(v) if isinstance(v, list) else v for role, v in description["names"].items()}
    names = Names(**roles)
    return kind(**answer, names=names, surfaces=surfaces(description, arrays), records=records)
