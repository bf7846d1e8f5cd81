"""Sources that hold several experiments: a group for each, or a column that tells them apart."""

from __future__ import annotations

from functools import reduce
from operator import and_
from typing import TypeVar

import numpy as np

from pdejet.data import lazy, naming
from pdejet.data.choices import LoadChoices
from pdejet.data.groups import GROUPS, ONE, as_runs, name_signals
from pdejet.data.labels import Labels
from pdejet.data.source import DataSource, listed

Item = TypeVar("Item")


def runs(source: DataSource, choices: LoadChoices) -> list[DataSource]:
    """A source for each experiment. A dimension of experiments is found later, with the field's layout."""
    named = str([*choices.fields.values(), *(text for text in choices.coords.values() if isinstance(text, str))])
    found = []
    for group in as_runs(source, choices.run, named, choices.steady) or [source]:
        name_signals(group, merging=choices.run == [ONE])
        found += _by_column(group, choices, named)
    return [source] if found[0] is source else chosen_runs(found, choices)


def chosen_runs(items: list[Item], choices: LoadChoices) -> list[Item]:
    first, last = choices.crop.get(naming.RUN, (None, None))
    kept = [item for i, item in enumerate(items) if (first or 0) <= i <= (i if last is None else last)]
    if not kept:
        raise ValueError(f"The crop keeps no experiment. They are numbered from 0 to {len(items) - 1}.")
    return kept


def _by_column(source: DataSource, choices: LoadChoices, named: str) -> list[DataSource]:
    """The rows of a table, by the values in the columns that the user names, or else in those named like `run`."""
    free = [label for label in source.labels | source.arrays if repr(label) not in named]
    if choices.run:
        source.aside.update(label for label in free if naming.is_label(label))
    if choices.run in ([ONE], [GROUPS]):
        return [source]
    length = source.length
    columns = [source.find_column(text) for text in choices.run]
    if columns and length is None:
        raise ValueError(
            f"{columns[0]!r} is no column of a table. Mark a dimension of runs with --axes. {source.contents()}"
        )
    if length is None:
        return [source]
    # With a value for each row, a column counts samples.
    candidates = {label: source.labels_of(label, length / 2) for label in columns or filter(naming.is_run, free)}
    kinds = {label: labels for label, labels in candidates.items() if labels and labels.names}
    if unfit := [label for label in columns if label not in kinds]:
        raise ValueError(f"Column {unfit[0]!r} is empty or differs in most rows, so it does not tell runs apart.")
    if not kinds:
        return [source]
    labels, subject = reduce(and_, kinds.values()), f"column {listed(list(kinds))}"
    rows, notes = _rows_of_runs(source, labels, subject)
    if any(label in source.labels for label in kinds):
        rows = {name: rows[name] for name in naming.in_order(list(rows))}
    else:
        rows = {name: rows[name] for name in labels.names if name in rows}
    if len(rows) > 1:
        notes.append(f"{subject} tells {len(rows)} experiments apart")
    found = [source.taken(kept, without=kinds) for kept in rows.values()]
    for run, name in zip(found, rows, strict=True):
        run.name = f"{source.name}, {name}" if source.name else name
        run.notes += notes
    return found


def _rows_of_runs(source: DataSource, labels: Labels, subject: str) -> tuple[dict[str, range | np.ndarray], list[str]]:
    """Each run's rows by its name, and notes on the rows that are of no run."""
    found, notes, rows = {}, [], labels.rows()
    times = [
        array for label, array in source.arrays.items() if naming.coordinate(label) == "t" and lazy.size(array) > 1
    ]
    for code, kept in rows.items():
        if code < 0:
            if not any(np.isnan(lazy.loaded(lazy.taken(time, 0, kept))).all() for time in times):
                raise ValueError(f"The {subject} is blank in {source.place(kept)}. Name the run in every row.")
            notes.append(f"{subject} and the time are blank in {source.place(kept)}: dropped")
        elif len(kept) == 1 or (naming.is_summary(labels.names[code]) and _is_scattered(kept, len(rows))):
            notes.append(f"{labels.names[code]!r} in {subject} is no run, but only {source.place(kept)}: dropped")
        else:
            found[labels.names[code]] = kept
    if not found:
        raise ValueError(
            f"No value of {subject} has more than one row. Name the runs' column with --run, or --run {ONE}."
        )
    return found, notes


def _is_scattered(rows: range | np.ndarray, kinds: int) -> bool:
    """Whether rows lie as subtotals do: at most one for each other run, and one for all."""
    return len(rows) <= kinds and bool(np.diff(rows).max() > 1)
