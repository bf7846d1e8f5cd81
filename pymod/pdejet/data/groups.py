"""Groups, structs and sheets that each have a time: they are runs of one experiment's fields, or its signals."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from pdejet.data import lazy, naming
from pdejet.data.source import DataSource, listed

GROUPS, ONE = "groups", "none"  # In place of a column of runs: each group is one, or all is one.
Group = dict[str, str]  # from an array's label within the group to its whole label


def as_runs(source: DataSource, run: Sequence[str], named: str, is_steady: bool) -> list[DataSource]:
    """A source for each group, if they are runs. `named` holds the labels that the user gave."""
    groups = next(filter(_are_alike, _levels(source, is_steady)), {})
    if not groups and run == [GROUPS]:
        raise ValueError(f"It has no groups that hold the same arrays, each with a time. {source.contents()}")
    if not groups or run == [ONE] or any(f"{group}/" in named for group in groups):
        return []
    if run != [GROUPS] and not _are_runs(source, groups):
        return []
    inside = {label for group in groups.values() for label in group.values()}
    shared = {label: label for label in source.columns if label not in inside}
    names = naming.in_order(list(groups))
    note = f"{len(names)} groups, from {names[0]!r} on, are an experiment each"
    found = [DataSource({}, notes=[*source.notes, note], name=name) for name in names]
    for experiment, name in zip(found, names, strict=True):
        experiment.adopt(source, shared | groups[name])
        for inner, signal in experiment.signals.items():
            if len({source.signals[group.get(inner, inner)].name for group in groups.values()}) > 1:
                experiment.signals[inner] = signal._replace(name="u")  # The runs must call a field alike.
    return found


def name_signals(source: DataSource, merging: bool) -> None:
    """Make Simulink's signals the fields, each on its group's time; or if `merging`, all that the groups hold."""
    if not (source.signals or merging):
        return
    groups = {name: group for level in _levels(source) for name, group in level.items() if _has_time(source, group, 0)}
    if not source.signals and len(groups) < 2:
        return
    _set_scopes(source, groups)
    times = [array for label, array in source.arrays.items() if naming.coordinate(label) == "t"]
    names = {}
    for label, signal in source.signals.items():
        is_clock = naming.coordinate(signal.name) == "t" or "clock" in signal.name.lower()
        if not (is_clock and any(_are_equal(source.arrays[label], time) for time in times)):
            names[label] = naming.plain(signal.name)
    for name, group in ({} if source.signals else groups).items():
        for inner in _measured(source, group):
            names[group[inner]] = naming.plain(name if naming.is_generic(inner) else inner)
    counts = Counter(names.values())
    for label, name in names.items():
        structure = re.sub(r"/(signals\b.*|[^/]*)$", "", label)
        name = naming.plain(f"{structure.replace('/', '_')}_{name}") if counts[name] > 1 else name
        if name in source.named:
            name += str(len(source.named))
        source.named[name] = label
    source.aside.update(source.signals)


def _levels(source: DataSource, is_steady: bool = False) -> list[dict[str, Group]]:
    """For each depth of nesting, from the top, the groups that have a time, or in steady data any coordinate."""
    levels: dict[int, dict[str, Group]] = defaultdict(lambda: defaultdict(dict))
    for label in source.columns:
        parts = re.split(r"/(?![^(\[]*[)\]])", label)
        for depth in range(1, len(parts)):
            levels[depth]["/".join(parts[:depth])]["/".join(parts[depth:])] = label

    def is_placed(group: Group) -> bool:
        if is_steady:
            return any(naming.coordinate(inner) or naming.is_polar(inner) for inner in group)
        return _has_time(source, group)

    return [{name: group for name, group in level.items() if is_placed(group)} for level in levels.values()]


def _has_time(source: DataSource, group: Group, depth: float = np.inf) -> bool:
    """Whether a time lies in the group, at most `depth` groups further down."""
    return any(
        naming.coordinate(inner) == "t" and lazy.size(source.arrays[label]) > 1
        for inner, label in group.items()
        if label in source.arrays and re.sub(r"\(.*\)|\[.*\]", "", inner).count("/") <= depth
    )


def _are_alike(groups: Mapping[str, Group]) -> bool:
    """Whether groups hold the same arrays, though perhaps in other units."""
    kinds = {frozenset(re.sub(r" ?(\(.*\)|\[\D.*\])$", "", inner) for inner in group) for group in groups.values()}
    return len(groups) > 1 and len(kinds) == 1


def _measured(source: DataSource, group: Group) -> list[str]:
    """What a group holds beside its coordinates, error bars and single numbers."""
    arrays = {inner: source.arrays[label] for inner, label in group.items() if label in source.arrays}
    rest = [inner for inner in arrays if lazy.size(arrays[inner]) > 1 and naming.sigma_of(inner) is None]
    rest = [inner for inner in rest if naming.coordinate(inner) != "t" and not naming.is_counter(inner)]
    return [inner for inner in rest if not naming.coordinate(inner)] or rest


def _are_runs(source: DataSource, groups: Mapping[str, Group]) -> bool:
    """Whether groups that are alike are runs, and not signals. It is an error if nothing tells."""
    first, are_numbered = next(iter(groups.values())), all(map(naming.is_numbered_run, groups))
    if any(inner.startswith("signals") and label in source.signals for inner, label in first.items()):
        signals = source.signals
        logs = [[signals[label] for label in group.values() if label in signals] for group in groups.values()]
        labels = {tuple(signal.label for signal in log) for log in logs}
        blocks = {tuple(signal.block for signal in log) for log in logs}
        is_labelled = any(map(any, labels))
        if len(labels) == 1 and (are_numbered or (is_labelled and len(blocks) == 1)):
            return True
        if len(labels if is_labelled else blocks) == len(groups):
            return False
    else:
        measured = _measured(source, first)
        if are_numbered or len(measured) != 1 or not naming.is_generic(measured[0]) or source.signals:
            return True
    raise ValueError(
        f"{listed(naming.in_order(list(groups)))} could be runs, or the fields of one run. Pass --run {GROUPS} for "
        f"runs, or --run {ONE} for fields (in Python, run={GROUPS!r} or run={ONE!r})."
    )


def _set_scopes(source: DataSource, groups: Mapping[str, Group]) -> None:
    """Keep each group to its coordinates. Groups whose coordinates are equal share those of the first."""
    firsts: dict[str, list[str]] = {}
    for name, group in groups.items():
        measured = [inner for inner in _measured(source, group) if group[inner] not in source.signals]
        axes = [group[inner] for inner in sorted(group) if naming.coordinate(inner) and inner not in measured]
        axes = [label for label in axes if label in source.arrays]
        for first, others in firsts.items():
            if len(axes) == len(others) and all(
                _are_equal(source.arrays[a], source.arrays[b]) and source.units.get(a) == source.units.get(b)
                for a, b in zip(axes, others, strict=True)
            ):
                source.aside.update(axes)
                name = first
                break
        else:
            firsts[name] = axes
        source.scopes |= dict.fromkeys(group.values(), name)


def _are_equal(first: np.ndarray, second: np.ndarray) -> bool:
    return first.shape == second.shape and np.array_equal(lazy.loaded(first), lazy.loaded(second))
