"""Units as powers of symbols, read from text and spelled again. Nothing is ever converted."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable
from fractions import Fraction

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
_KNOWN = {prefix + symbol for prefix in _PREFIXES for symbol in _NAMES}
_PURE = ("1", "-", "dimensionless", "unitless")
_FACTOR = r"(/?)\s*((?:[^\W\d]|[°%])+)(?:(\^|\*\*)?(-?\d+))?([\s*·.]*)"
_RAISED = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
Powers = dict[str, Fraction]  # of each symbol


def same_unit(one: str, other: str) -> bool:
    """True for "s" and "seconds", or for "m/s" and "metres s-1"."""
    return _read(one)[0] == _read(other)[0]


def factors(unit: str) -> Powers:
    """The power of each symbol. A text that can be read in two ways, as "J/kg K" and "ppm CO2" can, counts as one."""
    powers, is_sure = _read(unit)
    return powers if is_sure else {"".join(c if c.isprintable() else " " for c in unit).strip(): Fraction(1)}


def _raised(symbol: str, power: Fraction) -> str:
    return symbol + ("" if power == 1 else str(power).translate(_RAISED) if power.denominator == 1 else f"^({power})")


def spelled(powers: Powers, raised: Callable[[str, Fraction], str] = _raised, dot: str = "·") -> str:
    """As in mm²/s or 1/(K·s), with time last. A pure number has the unit 1."""

    def bracketed(symbol: str) -> str:
        is_whole = powers == {symbol: 1} and symbol[:1].isalpha()
        symbol = "day" if symbol == "d" else symbol.replace("μ", "µ")
        return symbol if is_whole or re.fullmatch(r"(?:[^\W\d]|[°%])+(?<![²³])", symbol) else f"({symbol})"

    ordered = sorted(
        powers, key=lambda symbol: (symbol.removeprefix("m") in ("s", "in", "h", "d", "yr", "frame"), symbol)
    )
    above, below = ([raised(bracketed(s), abs(powers[s])) for s in ordered if sign * powers[s] > 0] for sign in (1, -1))
    divisor = f"/({dot.join(below)})" if len(below) > 1 else "".join(f"/{symbol}" for symbol in below)
    return (dot.join(above) or "1") + divisor


def _read(unit: str) -> tuple[Powers, bool]:
    """The likeliest power of each symbol, and whether that is the only reading."""
    text = unicodedata.normalize("NFKC", re.sub("[⁻⁰¹²³⁴-⁹]+", r"^\g<0>", unit))
    text = text.replace("−", "-").replace(" per ", "/").strip()
    if text in _PURE:
        return {}, True
    text = re.sub(r"(?i)^1 ?(?=/)|(deg(?:rees?)?)[ _](?=c|k)", r"\1", text)  # as in 1/s and degrees_C
    text = re.sub(r"/\s*\(([^()/]+)\)$", lambda m: "/" + re.sub(r"\s*[\s·*]\s*", "/", m[1].strip()), text)  # W/(m K)
    found = list(re.finditer(_FACTOR, text))
    if "".join(factor[0] for factor in found) != text:
        return {text: Fraction(1)}, False
    powers: Powers = {}
    is_sure, is_below = True, False
    for slash, word, caret, power, gap in (factor.groups("") for factor in found):
        symbol = _symbol(word)
        powers[symbol] = powers.get(symbol, 0) + Fraction(power or 1) * (-1 if slash else 1)
        is_name = symbol not in _KNOWN and ("." in gap or (power.isdigit() and not caret))
        is_sure &= not (is_name or (is_below and not slash))
        is_below = bool(slash)
    words = [factor for factor in found if not factor[1] and not factor[4]]  # as in "deg F" or "arbitrary units"
    is_phrase = len(words) > 1 and not re.search("[*·]", text) and any(_symbol(word[2]) not in _KNOWN for word in words)
    return powers, is_sure and not is_phrase


def _symbol(word: str) -> str:
    for prefix, spellings in _PREFIXES.items():
        for spelling in spellings.split() or [""]:
            start, rest = word[: len(spelling)], word[len(spelling) :]
            if (start.lower() if len(start) > 1 else start) == spelling and (
                symbol := rest if rest in _NAMES else _SYMBOLS.get(rest.lower())
            ):
                return prefix + symbol
    return word
