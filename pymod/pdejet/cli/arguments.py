"""The command line's grammar."""

from __future__ import annotations

import argparse
import os
import re
from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

from pdejet import __version__

MOST_TIMES = 10_000_000
EXIT_CODES = """exit codes:
  0    it ran; `status` says whether an equation was found
  2    the command line is wrong
  3    the data or an option cannot be used
  4    a file cannot be opened or written
  5    the fit diverged, or the simulation blew up
  130  interrupted"""


def pair(text: str) -> tuple[str, str]:
    """NAME=SOURCE, or NAME alone for both."""
    name, _, source = text.partition("=")
    return name.strip(), source or name


def span(text: str) -> tuple[str, tuple[float, float]]:
    name, ends = pair(text)
    start, stop = map(float, ends.split(":"))
    return name, (start, stop)


def coordinate(text: str) -> tuple[str, str | list[float]]:
    """NAME=SOURCE, or NAME=1,2,5 for its values."""
    name, source = pair(text)
    try:
        return name, [float(value) for value in source.split(",")] if "," in source else source
    except ValueError:
        return name, source


def bounds(text: str) -> tuple[str, tuple[float | None, float | None]]:
    """NAME=LOW:HIGH, where either end may be left out."""
    name, ends = pair(text)
    low, high = (float(end) if end.strip() else None for end in ends.split(":"))
    return name, (low, high)


def step(text: str) -> tuple[str, float]:
    """NAME=0.04 or NAME=1/25."""
    name, number = pair(text)
    try:
        return name, float(Fraction(number))
    except (ZeroDivisionError, OverflowError) as error:
        raise ValueError(text) from error


def factor(text: str) -> tuple[str, float | str]:
    """As `step`, or NAME=SOURCE."""
    return pair(text) if re.search(r"=\s*[^\W\d]", text) else step(text)


def guess(text: str) -> tuple[str, float | list[float]]:
    """NAME=0.2, or NAME=0.1,0.3 for each experiment."""
    name, numbers = pair(text)
    values = list(map(float, numbers.split(",")))
    return name, values if len(values) > 1 else values[0]


def given(text: str) -> tuple[str, Any]:
    """As `guess`, but an entry may be the name of an unknown."""
    name, entries = pair(text)
    values = [entry.strip() if entry.strip().isidentifier() else float(entry) for entry in entries.split(",")]
    return name, values if len(values) > 1 else values[0]


def times(text: str) -> list[float]:
    """FIRST:LAST for 101 even times, FIRST:LAST:COUNT, or 1,2,5."""
    if ":" not in text:
        return list(map(float, text.split(",")))
    first, last, count = (*text.split(":"), "101")[: max(3, text.count(":") + 1)]
    if not 2 <= int(count) <= MOST_TIMES:
        raise argparse.ArgumentTypeError(f"the count must be from 2 to {MOST_TIMES:,}, not {count}")
    return [float(first) + (float(last) - float(first)) * k / (int(count) - 1) for k in range(int(count))]


def seconds(text: str) -> float:
    if not float(text) > 0:
        raise argparse.ArgumentTypeError(f"must be above 0, not {text}")
    return float(text)


def result(text: str) -> Path:
    """A saved result, or the folder that holds it."""
    return Path(text, "result.pdejet") if os.path.isdir(text) else Path(text)


def listed(text: str) -> list[str]:
    """Split at the commas that are not inside parentheses."""
    return [part.strip() for part in re.split(r",(?![^()]*\))", text) if part.strip()]


def parsed(arguments: Sequence[str] | None) -> argparse.Namespace:
    """For `fit`, an argument with = or a first @ is of the model, unless there is such a file. All may mix."""
    options, rest = (top := parser()).parse_known_args(arguments)
    if options.command != "fit" or any(re.match(r"--|-\w$", word) for word in rest):
        return top.parse_args(arguments)
    given = options.files + rest
    options.model = [word for word in given if re.search(r"=|^@|^\s*periodic ", word) and not os.path.exists(word)]
    options.files = [word for word in given if word not in options.model]
    if not (options.model and options.files):
        top.error('fit needs a file and an equation, as in: pdejet fit run.csv "u_t = D*u_xx"')
    return options


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        prog="pdejet",
        description="Find the differential equation behind noisy, scattered measurements.",
        epilog=EXIT_CODES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    top.add_argument("--version", action="version", version=f"pdejet {__version__}")
    commands = top.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        sub.add_argument("--json", action="store_true", help="print one JSON object")
        return sub

    def on_result(name: str, summary: str, written: str) -> argparse.ArgumentParser:
        sub = command(name, summary)
        sub.add_argument("result", type=result, metavar="RESULT", help="a .pdejet file, or the folder that --out wrote")
        _add_writing(sub, written)
        return sub

    command("demo", "find Burgers' equation in built-in noisy data")
    discover = command("discover", "find the equation behind one or more files")
    discover.add_argument("files", nargs="+", metavar="FILE", help="files or folders; all share the equation")
    _add_reading(discover)
    _add_search(discover)
    _add_running(discover, "; a killed run goes on from it")
    fit = command("fit", "fit the unknowns of a given equation")
    fit.add_argument(
        "files", nargs="+", metavar="FILE|EQUATION", help="files, and equations such as 'u_t = D*u_xx' or @FILE"
    )
    _add_reading(fit)
    _add_unknowns(fit)
    _add_running(fit)
    on_result("show", "print a saved result", "write its tables and its report here")
    validate = on_result("validate", "predict other runs by a saved result", "write the errors and an overlay here")
    validate.add_argument("files", nargs="+", metavar="FILE", help="runs that give only their start, edges and inputs")
    validate.add_argument("--horizon", type=float, metavar="T", help="also restart, and give the error up to T later")
    _add_reading(validate)
    _add_conditions(validate)
    simulate = on_result("simulate", "solve the equation of a saved result", "write simulation.csv here")
    simulate.add_argument("--times", type=times, metavar="0:10", help="FIRST:LAST, FIRST:LAST:COUNT, or a list: 1,2,5")
    simulate.add_argument("--box", type=span, action="append", default=[], metavar="x=0:5", help="an axis and its ends")
    simulate.add_argument("--points", type=int, metavar="N", help="places to report along each axis")
    simulate.add_argument("--band", action="store_true", help="add the 95%% band, as u_low and u_high")
    _add_conditions(simulate)
    inspect = command("inspect", "show how a file is read")
    inspect.add_argument("files", nargs="+", metavar="FILE")
    _add_reading(inspect)
    command("info", "show versions and which kernels run")
    return top


def _add_reading(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group("reading", "Usual names are found without these. Repeat an option as needed.")
    for option, kind, metavar, summary in (
        ("--coord", coordinate, "t=Time", "a coordinate, and its array or column in the file, or its values: x=0,1,3"),
        ("--field", pair, "u=Density", "a measured field, and its array or column, or one for each sensor: T=T1,T2"),
        (
            "--sigma",
            pair,
            "u=DensitySD",
            "a field, and the array or column of its standard deviations; f=0 if it is exact",
        ),
        ("--range", span, "x=-8:8", "an even axis that the file lacks"),
        ("--step", step, "t=1/25", "an even axis from 0, by its step"),
        ("--scale", factor, "x=0.001", "multiply a coordinate or field by a number, or by one named in the file"),
        ("--unit", pair, "x=mm", "the unit after any scale; a time in another unit is converted"),
        ("--crop", bounds, "t=2:10", "keep this part of a coordinate, or of 'run'; either end may be left out"),
        ("--window", step, "x=0.5", "the width that each reading is a mean over, as of a pixel or an exposure"),
    ):
        group.add_argument(option, type=kind, action="append", default=[], metavar=metavar, help=summary)
    group.add_argument("--steady", action="store_true", help="the data have no time")
    group.add_argument(
        "--geometry", choices=("flat", "polar", "spherical"), help="default: by the file, or the coordinates' names"
    )
    group.add_argument("--radius", type=float, metavar="R", help="of the sphere or ring (default for the globe: 6371)")
    group.add_argument("--axes", type=listed, metavar="x,t", help="each dimension's coordinate, 'run' or 'component'")
    group.add_argument("--stack", metavar="x", help="the files are one experiment, and differ in this coordinate")
    for option, metavar, summary in (
        (
            "--run",
            "subject",
            "the column that tells runs apart; 'groups' if each group is a run, or 'none' for one run",
        ),
        (
            "--dates",
            "dmy",
            "the order of dates (ymd, dmy, mdy, ym, yw, yd) or clocks (hms, hm, ms); 'none' for numbers",
        ),
    ):
        group.add_argument(option, type=listed, action="extend", metavar=metavar, help=summary)
    group.add_argument("--allow-pickle", action="store_true", help="open pickled .npy files, which can run any code")


def _add_search(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group("candidate terms")
    group.add_argument("--degree", type=int, metavar="N", help="highest power of the fields (default: up to 3)")
    group.add_argument("--order", type=int, metavar="N", help="highest spatial derivative (default: up to 4)")
    for option, metavar, summary in (
        ("--extra", "TERM", "one more term, such as 'sin(u)'"),
        ("--terms", "LIST", "exactly these terms, such as 'u,u_xx,u*u_x'"),
        ("--keep", "TERM", "a term that is always in the equation"),
        ("--lhs", "u_tt", "a left-hand side (default: the time derivative of each field)"),
        ("--unknown", "K", "a name in the terms that is a number to fit, as in --extra 'u/(K + u)'"),
        ("--varying", "x", "a coordinate along which a coefficient may vary"),
    ):
        group.add_argument(option, type=listed, action="extend", metavar=metavar, help=summary)


def _add_unknowns(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group("unknowns", "Every name that the data lack is one. Repeat an option as needed.")
    for option, kind, action, metavar, summary in (
        ("--each", listed, "extend", "D", "an unknown that has a value of its own in each experiment"),
        ("--hidden", listed, "extend", "p", "a field that was not measured and has no equation, such as a pressure"),
        ("--bound", bounds, "append", "k=0:0.5", "the range of an unknown; either end may be left out"),
        ("--given", given, "append", "dose=100,200", "a known value, or for each experiment a value or an unknown"),
        ("--guess", guess, "append", "k=0.2", "a value to try first, or one for each experiment: D=1,3"),
    ):
        group.add_argument(option, type=kind, action=action, default=[], metavar=metavar, help=summary)
    group.add_argument("--terms", type=listed, metavar="c,c^2", help="what an equation that ends with '+ ...' may gain")


def _add_conditions(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group("conditions", "What is not given is the data's own. Repeat an option as needed.")
    for option, kind, metavar, summary in (
        ("--initial", pair, "'u=exp(-x^2)'", "the start of a field, or of u_t, as an expression of space"),
        ("--input", pair, "'f=sin(t)'", "an input, as an expression of time and space"),
        ("--boundary", str, "periodic", "or zero-flux; or by axis or edge: x=periodic, x-=20, x+:slope=0, x+:u=sin(t)"),
    ):
        group.add_argument(option, type=kind, action="append", default=[], metavar=metavar, help=summary)
    group.add_argument("--experiment", type=int, metavar="N", help="whose values and conditions to use, from 0")


def _add_writing(command: Any, summary: str) -> None:
    command.add_argument("--out", type=Path, metavar="DIR", help=summary)
    command.add_argument("--overwrite", action="store_true", help="replace the files that are in DIR")


def _add_running(command: argparse.ArgumentParser, resuming: str = "") -> None:
    group = command.add_argument_group("running")
    group.add_argument("--samples", type=int, metavar="N", help="use at most this many samples of each file")
    group.add_argument(
        "--noise",
        choices=("given", "even", "log"),
        help="given: sigma as it stands; even: one unknown level for each field, as in plain least squares; "
        "log: the same for the logarithms",
    )
    group.add_argument("--time-limit", type=seconds, metavar="SECONDS", help="then give the best answer so far")
    group.add_argument("--backend", choices=("weak", "splines", "networks", "shooting"), help="use this one alone")
    group.add_argument("--seed", type=int, default=0, metavar="N", help="default: 0")
    _add_writing(group, f"write the result and a report here{resuming}")
    group.add_argument("--device", default="cpu", metavar="D", help="cpu (default), cuda or cuda:N")
