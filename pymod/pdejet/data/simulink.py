"""Simulink's logs as a "Structure With Time": `time`, `blockName`, and `signals` with `values` and a `label` each."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping

from pdejet.data.source import LoggedSignal

# An array of structs has its index on the struct in MATLAB's older files, and on each member in those of version 7.3.
_VALUES = re.compile(r"((?:.*/)?)signals(\[\d+\])?/values(\[\d+\])?")


def signals(labels: Collection[str], texts: Mapping[str, str]) -> dict[str, LoggedSignal]:
    """Among the labels of a file's arrays, the signals. `texts` are the file's strings, by their labels."""
    found = {}
    for label in labels:
        if match := _VALUES.fullmatch(label):
            log, outer, inner = match.groups("")
            caption, block, title = (
                texts.get(f"{log}signals{outer}/{member}{inner}", "").strip("<> ")  # A passed-on name stands in <>.
                for member in ("label", "blockName", "title")
            )
            variable = log.rstrip("/").rpartition("/")[2] or "u"
            if outer or inner:
                unlabelled = title or block.rpartition("/")[2] or variable + (outer or inner)
            else:
                unlabelled = variable
            found[label] = LoggedSignal(caption or unlabelled, caption, block or texts.get(f"{log}blockName", ""))
    return found
