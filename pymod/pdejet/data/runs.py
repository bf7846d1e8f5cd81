"""Files that hold several experiments: a group for each, or a column that numbers them."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from typing import TypeVar

import numpy as np

from pdejet.data import lazy, naming
from pdejet.data.choices import Choices
from pdejet.data.source import Source

Item = TypeVar("Item")


def runs(source: Source, choices: Choices) -> list[Source]:
    """A source for each experiment. A dimension of experiments is found later, with the field's layout."""
    named = str([*choices.fields.values(), *(own for own in choices.coords.values() if isinstance(own, str))])
    found = _groups(source, named) or _numbered(source, named)
    return chosen_runs(found, choices) if found else [source]


def chosen_runs(items: list[Item], choices: Choices) -> list[Item]:
    first, last = choices.crop.get(naming.RUN, (None, None))
    kept = [item for i, item in enumerate(items) if (first or 0) <= i <= (i if last is None else last)]
    if not kept:
        raise ValueError(f"The crop keeps no experiment. They are numbered from 0 to {len(items) - 1}.")
    return kept


def _groups(source: Source, named: str) -> list[Source]:
    """Groups, structs or sheets that all hold the same arrays, each with a time of its own."""
    groups: dict[str, dict[str, str]] = defaultdict(dict)
    for label in source.arrays:
        group, _, inner = label.partition("/")
        groups[group if inner else ""][inner or label] = label
    shared = groups.pop("", {})
    timed = {
        group: labels
        for group, labels in groups.items()
        if any(naming.coordinate(inner) == "t" and lazy.size(source.arrays[own]) > 1 for inner, own in labels.items())
    }
    if len(timed) < 2 or len(set(map(frozenset, timed.values()))) > 1 or any(f"{group}/" in named for group in timed):
        return []
    shared |= {label: label for group in groups.keys() - timed.keys() for label in groups[group].values()}
    note = f"{len(timed)} groups, from {next(iter(timed))!r} on, are an experiment each"
    found = [Source({}, notes=[*source.notes, note]) for _ in timed]
    for own, labels in zip(found, timed.values(), strict=True):
        own.adopt(source, shared | labels)
    return found


def _numbered(source: Source, named: str) -> list[Source]:
    """The rows of a table, by the value in a column such as `run` or `replicate`."""
    shapes = {tuple(array.shape) for array in source.arrays.values()}
    columns = [label for label in source.arrays if naming.is_run(label) and repr(label) not in named]
    if len(shapes) > 1 or len(columns) != 1 or len(shapes.pop()) != 1:
        return []
    values, which = np.unique(lazy.loaded(source.numbers(columns[0])), return_inverse=True)
    if not 2 <= len(values) <= len(which) / 2:  # With a value for each row, it counts samples.
        return []
    note = f"column {columns[0]!r} numbers {len(values)} experiments"
    return [
        replace(
            source,
            arrays={label: lazy.taken(a, 0, rows) for label, a in source.arrays.items() if label != columns[0]},
            rows=None if source.rows is None else source.rows[rows],
            notes=[*source.notes, note],
            aside=set(source.aside),
            clocks=set(source.clocks),
        )
        for rows in (np.flatnonzero(which == i) for i in range(len(values)))
    ]
