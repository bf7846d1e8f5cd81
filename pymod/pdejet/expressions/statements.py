"""A model's text, cut into its statements: equations, named expressions, conditions and jumps."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple, NoReturn

from pdejet.expressions.geometry import SPACE
from pdejet.expressions.parsing import LONGEST_EQUATION, TOKEN

Kind = Literal["equation", "definition", "condition", "jump", "periodic"]

MOST_STATEMENTS = 500
LONGEST_EXPANDED = 20_000  # characters of a statement, with its named expressions written out
FAR = re.compile(r"([-+−]?)\s*(?:inf|infinity|∞)", re.IGNORECASE)  # a place
_PLACE = re.compile(r"\s+at\s+(\w+)\s*=(.*)$", re.IGNORECASE)
_PERIODIC = re.compile(r"periodic\s+in\s+(\w+)(?:\s+from\s+(.+)\s+to\s+(.+))?", re.IGNORECASE)
_MORE = re.compile(r"\+?\s*(?:\.\.\.|…)\s*$")


class Statement(NamedTuple):
    """equalities: each has one =, and a jump's has that in place of +=. A periodic axis has none.
    places: the values of the `axis` at which they hold; or the ends of a periodic one, if they are given.
    """

    number: int
    text: str
    kind: Kind
    equalities: Sequence[str] = ()
    axis: str = ""
    places: Sequence[str] = ()
    is_open: bool = False  # whether it ends with ..., so that more terms may be chosen

    def fail(self, cause: str) -> NoReturn:
        raise ValueError(f"Statement {self.number} of the model: {cause}\n\n    {self.text}")

    @property
    def name(self) -> str:
        """What stands on the left."""
        return self.equalities[0].partition("=")[0].strip()


def statements(texts: Sequence[str], axes: Sequence[str], fields: Collection[str]) -> list[Statement]:
    """From lines, or statements between semicolons. `fields` are those that the data have."""
    for text in texts:
        if not isinstance(text, str):
            raise TypeError(f"An equation must be text such as 'u_t = D*u_xx', not {text!r}.")
    parts = (part for text in texts for part in re.sub(r"#.*", "", text).split(";"))
    if not 0 < len(lines := [line for part in parts for line in _lines(part)]) <= MOST_STATEMENTS:
        raise ValueError(f"The model has {len(lines)} statements, and must have from 1 to {MOST_STATEMENTS}.")
    found = [_statement(number, line, axes) for number, line in enumerate(lines, 1)]
    plain = [item for item in found if item.kind == "equation"]
    is_named = {item: item.name.isidentifier() and not _derivative(item.name, axes) for item in plain}
    taken = {field for item in plain if not is_named[item] for field in driven(item.text, axes)}
    for item in plain:  # In `h = a*u_t + u`, a name stands on the left of the equation of u.
        if is_named[item] and not item.is_open and not (driven(item.text, axes) & set(fields)) - taken:
            found[item.number - 1] = item._replace(kind="definition")
    for item in (item for item in found if item.kind == "definition" and item.name in taken):
        item.fail(f"{item.name!r} has an equation, so this needs a place, as in '{item.text} at {axes[0]} = 0'.")
    return found


def _lines(text: str) -> list[str]:
    """A line that is no whole statement goes on from the one before, or in the next."""
    found: list[list[str]] = []
    is_whole = True
    for line in filter(None, map(str.strip, text.splitlines())):
        has_sign = "=" in line or bool(_PERIODIC.match(line))
        if found and (not (is_whole and has_sign) or found[-1][-1].endswith(",") or re.match(r"at\s+\w", line)):
            found[-1].append(line)
            is_whole |= has_sign
        else:
            found.append([line])
            is_whole = has_sign
    return list(map(" ".join, found))


def _statement(number: int, text: str, axes: Sequence[str]) -> Statement:
    if len(text) > LONGEST_EQUATION:
        raise ValueError(f"An equation is {len(text)} characters long; the limit is {LONGEST_EQUATION}.")
    if periodic := _PERIODIC.fullmatch(text):
        found = Statement(number, text, "periodic", (), periodic[1], tuple(filter(None, periodic.groups()[1:])))
    elif place := _PLACE.search(text):
        head, places = tuple(_listed(text[: place.start()])), tuple(_listed(place[2]))
        jumps = ["+=" in part for part in head]
        equalities = tuple(part.replace("+=", "=") for part in head)
        found = Statement(number, text, "jump" if any(jumps) else "condition", equalities, place[1], places)
        if not all(places):
            found.fail(f"a value of {place[1]} is missing after the =.")
        if "-=" in text:
            found.fail("a jump down is written with += and a minus sign, as in 'A += -loss'.")
        if any(jumps) != all(jumps):
            found.fail("it mixes jumps and conditions. Give each kind a line of its own.")
    else:
        equality, is_open = _MORE.subn("", text)
        if is_open and equality.rstrip().endswith("="):
            equality = f"{equality.rstrip()} 0"
        found = Statement(number, text, "equation", (equality.strip(),), is_open=bool(is_open))
        if "+=" in text:
            found.fail(f"a jump needs its times, as in 'A += dose at {axes[0]} = 0, 12'.")
        if re.search(r"\sat\s+[-\w.]|^\w+\s*\(\s*[-\d.]+\s*\)\s*=", text, re.IGNORECASE):
            found.fail(f"a condition is written with its coordinate, as in 'u = 1 at {axes[0]} = 0'.")
        return found
    if found.axis not in axes:
        found.fail(
            f"the data have no coordinate {found.axis!r}, only {list(axes)}. With one sensor, give its place as a "
            "coordinate too."
        )
    return found


def _listed(text: str) -> Iterator[str]:
    """The parts between the commas that no bracket holds."""
    depth = start = 0
    for place, letter in enumerate(text):
        depth += (letter == "(") - (letter == ")")
        if letter == "," and not depth:
            yield text[start:place].strip()
            start = place + 1
    yield text[start:].strip()


def _derivative(name: str, axes: Sequence[str]) -> tuple[str, list[str]] | None:
    """The field and the axes, if the name is spelled as a derivative."""
    field, _, suffix = name.rpartition("_")
    along = [suffix] if suffix in axes else list(suffix)
    return (field, along) if field and along and set(along) <= set(axes) else None


def driven(text: str, axes: Sequence[str]) -> set[str]:
    """The names that it differentiates along the first axis; or at all, on a steady plane."""
    jets = filter(None, (_derivative(token[0], axes) for token in TOKEN.finditer(text)))
    if len(axes) > 1 and set(axes) <= SPACE and axes[0] == min(axes):
        return {field for field, _ in jets} | set(re.findall(r"\b(?:d|lap)\s*\(\s*(\w+)", text))
    long = re.findall(rf"\bd\s*\(\s*(\w+)\s*,\s*{re.escape(axes[0])}\b", text)
    return {field for field, along in jets if axes[0] in along} | set(long)


def definitions(found: Sequence[Statement], axes: Sequence[str]) -> dict[str, str]:
    """The text of each named expression, with the others written out in it. They may come in any order."""
    named: dict[str, Statement] = {}
    for item in (item for item in found if item.kind == "definition"):
        if item.name in named or item.name in axes:
            item.fail(f"{item.name!r} is a coordinate, or is defined twice. Rename it, or take one line out.")
        named[item.name] = item
    texts = {name: item.equalities[0].partition("=")[2].strip() for name, item in named.items()}
    done: dict[str, str] = {}
    while len(done) < len(texts):
        waiting = {name: text for name, text in texts.items() if name not in done}
        ready = [name for name, text in waiting.items() if written_out(text, dict.fromkeys(waiting, ""), axes) == text]
        if not ready:
            named[next(iter(waiting))].fail("it is defined by itself, or by a name that is. Write out one of them.")
        done |= {name: written_out(texts[name], done, axes) for name in ready}
    return done


def written_out(text: str, named: Mapping[str, str], axes: Sequence[str]) -> str:
    """The text with each of these names, and each derivative of one, replaced by its expression."""

    def replaced(token: re.Match[str]) -> str:
        field, along = _derivative(token[0], axes) or ("", [])
        if token[0] in named:
            return f"({named[token[0]]})"
        return f"d({named[field]}, {', '.join(along)})" if field in named else token[0]

    if len(whole := TOKEN.sub(replaced, text)) > LONGEST_EXPANDED:
        raise ValueError(f"With its names written out, {text[:60]!r} is over {LONGEST_EXPANDED:,} characters long.")
    return whole
