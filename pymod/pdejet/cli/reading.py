"""From the command line's files and reading options to experiments, and the `inspect` command."""

from __future__ import annotations

import sys
from argparse import Namespace
from typing import Any

import pdejet
from pdejet.team import launched


def experiments(options: Namespace) -> list[Any]:
    """The experiments in the files. How each was read goes to standard error."""
    found = []
    for file in options.files:
        found.append(_load(file, options))
        if launched()[0] == 0:
            print(_description(file, found[-1]), file=sys.stderr)
    return found


def inspect(options: Namespace) -> tuple[dict[str, Any], str]:
    data = _load(options.file, options)
    summaries = {name: {"min": s.min, "max": s.max, "mean": s.mean} for name, s in data.statistics.items()}
    content = {
        "samples": data.count,
        "coords": {name: summaries[name] for name in data.coords},
        "fields": {name: summaries[name] for name in data.fields},
    }
    if options.json:
        print(_description(options.file, data), file=sys.stderr)
    return content, _description(options.file, data)


def _description(file: str, data: Any) -> str:
    if launched()[1] > 1:  # No rank reads all of the data.
        return "\n  ".join([file, *data.notes])
    ranges = [f"{name} from {s.min:.6g} to {s.max:.6g}, mean {s.mean:.6g}" for name, s in data.statistics.items()]
    return "\n  ".join([f"{file}: {data.count:,} samples", *data.notes, *ranges])


def _load(file: str, options: Namespace) -> Any:
    chosen = {"coords": options.coord, "fields": options.field, "sigma": options.sigma, "ranges": options.range}
    return pdejet.load(
        file,
        axes=options.axes,
        allow_pickle=options.allow_pickle,
        **{key: dict(pairs) for key, pairs in chosen.items()},
    )
