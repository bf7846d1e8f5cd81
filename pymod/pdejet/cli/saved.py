"""The commands that start from a saved result: `show`, `validate` and `simulate`."""

from __future__ import annotations

import json
import warnings
from argparse import Namespace
from typing import Any

import numpy as np

import pdejet
from pdejet.cli.conditions import conditions
from pdejet.cli.folder import Folder
from pdejet.cli.printing import output, output_answer
from pdejet.cli.reading import experiments
from pdejet.progress import Progress, say


def show(options: Namespace) -> None:
    from pdejet.results.storage import load_answer

    answer, folder = load_answer(options.result), options.out and Folder(options)
    output_answer(options, answer)
    if folder:
        folder.write(pdejet.Result.load(options.result))


def validate(options: Namespace) -> None:
    result = pdejet.Result.load(options.result)
    folder = options.out and Folder(options, ["validation.*", "validation-*.png"])
    chosen = conditions(options, result) | {"horizon": options.horizon, "experiment": options.experiment}
    with Progress("Validating", None, counted=False):
        checks = result.validate(others := experiments(options), **chosen)
    runs = [{"name": data.name} | check.to_dict() for data, check in zip(others, checks, strict=True)]
    worst = {name: max(check.errors[name] for check in checks) for name in checks[0].errors}
    content = (runs[0] if len(runs) == 1 else {}) | {"runs": runs}
    content["errors"] = {name: error if np.isfinite(error) else None for name, error in worst.items()}
    text = str(checks[0])
    if len(checks) > 1:
        text = "\n\n".join(f"Run {others[k].name or k + 1}\n{check}" for k, check in enumerate(checks))
    try:
        output(options, content, text)
    finally:
        if folder:
            folder.put("validation.json", f"{json.dumps(content)}\n")
            folder.put("validation.txt", f"{text}\n")
            for number, check in enumerate(checks):
                folder.draw("validation", number, check.plot())


def simulate(options: Namespace) -> None:
    result = pdejet.Result.load(options.result)
    folder = options.out and Folder(options, ["simulation.csv"])
    chosen = conditions(options, result) | {"box": dict(options.box), "band": options.band, "points": options.points}
    with Progress("Simulating", None, counted=False), warnings.catch_warnings(action="ignore"):  # The notes have them.
        found = result.simulate(options.times, experiment=options.experiment or 0, **chosen)
    if run := result.run_name(options.experiment or 0):
        say(f"What was not given is that of run {run}")
    for note in found.notes:
        say(note)
    ends = {
        f"{name}_{end}": bound
        for name, pair in found.band.items()
        for end, bound in zip(("low", "high"), pair, strict=True)
    }
    fields = found.fields | ends
    units = found.units | {
        name: found.units[field] for name in ends if (field := name.rpartition("_")[0]) in found.units
    }
    table = _table(found.coords | fields, units) if folder or not options.json else ""
    if folder:
        folder.put("simulation.csv", table)
    content = {
        "coords": {name: np.ravel(values).tolist() for name, values in found.coords.items()},
        "fields": {
            name: np.where(np.isnan(values), np.array(None), values).tolist()
            for name, values in fields.items()
            if options.json
        },
        "units": units,
        "notes": found.notes,
    }
    output(options, content, f"Wrote {options.out / 'simulation.csv'}" if folder else table.rstrip("\n"))


def _table(columns: dict[str, Any], units: dict[str, str]) -> str:
    """A row for each time and place, which `pdejet.load` reads back."""
    from pdejet.results.tables import as_csv

    rows = np.stack(np.broadcast_arrays(*columns.values()), axis=-1).reshape(-1, len(columns))
    return as_csv([f"{name} [{units[name]}]" if name in units else name for name in columns], rows.tolist())
