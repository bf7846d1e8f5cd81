"""Whether two texts spell one unit. Nothing is ever converted."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter

# Each symbol and its names. Names match in any letter case and in the plural; symbols only as written, as mS is not ms.
_NAMES = {
    "s": "sec second",
    "min": "min minute",
    "h": "hr hour",
    "d": "day",
    "wk": "wk week",
    "yr": "yr year",
    "m": "meter metre",
    "μm": "micron",
    "px": "px pixel",
    "frame": "frame",
    "count": "count",
    "g": "gram",
    "L": "l liter litre",
    "mol": "mol mole",
    "K": "kelvin degk",
    "°C": "celsius degc degreec degreesc degreecelsius degreescelsius",
    "°": "deg degree",
    "rad": "rad radian",
    "N": "newton",
    "Pa": "pascal",
    "J": "joule",
    "W": "watt",
    "V": "volt",
    "A": "amp ampere",
    "Hz": "hz hertz",
    "%": "percent",
}
_PREFIXES = {"": "", "k": "kilo k", "c": "centi c", "m": "milli m", "μ": "micro μ u", "n": "nano n"}
_SYMBOLS = {name + plural: symbol for symbol, names in _NAMES.items() for name in names.split() for plural in ("", "s")}
_FACTOR = r"(/?)\s*((?:[^\W\d]|[°%])+)(?:(?:\^|\*\*)?(-?\d+))?[\s*·.]*"


def same_unit(one: str, other: str) -> bool:
    """True for "s" and "seconds", or for "m/s" and "metres s-1"."""
    return _powers(one) == _powers(other)


def _powers(unit: str) -> dict[str, int]:
    """The power of each symbol. A text that is no product of symbols counts as one."""
    text = unicodedata.normalize("NFKC", unit).replace("−", "-").replace(" per ", "/").strip()
    text = re.sub(r"(?i)^1 ?(?=/)|(deg(?:rees?)?)[ _](?=c|k)", r"\1", text)  # as in 1/s and degrees_C
    factors = list(re.finditer(_FACTOR, text))
    if "".join(factor[0] for factor in factors) != text:
        return {text: 1}
    powers: Counter[str] = Counter()
    for factor in factors:
        powers[_symbol(factor[2])] += int(factor[3] or 1) * (-1 if factor[1] else 1)
    return dict(powers)


def _symbol(word: str) -> str:
    for prefix, spellings in _PREFIXES.items():
        for spelling in spellings.split() or [""]:
            start, rest = word[: len(spelling)], word[len(spelling) :]
            if (start.lower() if len(start) > 1 else start) == spelling and (
                symbol := rest if rest in _NAMES else _SYMBOLS.get(rest.lower())
            ):
                return prefix + symbol
    return word
