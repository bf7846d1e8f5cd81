"""The commands. Results go to standard output, and everything else to standard error."""

from __future__ import annotations

import platform
from argparse import Namespace
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pdejet
from pdejet.cli.arguments import parsed
from pdejet.cli.conditions import in_the_shell
from pdejet.cli.folder import Folder
from pdejet.cli.printing import output, output_answer
from pdejet.cli.reading import experiments, inspect
from pdejet.cli.saved import show, simulate, validate
from pdejet.progress import Progress, say
from pdejet.ranks import launched

FAILURES = ((OSError, 4), (FloatingPointError, 5), (ValueError, 3), (TypeError, 3), (ImportError, 3))


def main(arguments: Sequence[str] | None = None) -> int:
    options = parsed(arguments)
    commands = {"demo": demo, "discover": discover, "fit": fit, "inspect": describe, "info": info}
    commands |= {"show": show, "validate": validate, "simulate": simulate}
    try:
        commands[options.command](options)
    except KeyboardInterrupt:
        say("pdejet: interrupted")
        return 130
    except tuple(kind for kind, _ in FAILURES) as error:
        say(f"pdejet: {error}{in_the_shell(str(error), options)}")
        return next(code for kind, code in FAILURES if isinstance(error, kind))
    return 0


def demo(options: Namespace) -> None:
    say("2,000 samples of u_t = -u*u_x + 0.1 u_xx, with 10% noise")
    _answer(options, None, partial(pdejet.discover, pdejet.datasets.burgers(2000, noise=0.1)))


def discover(options: Namespace) -> None:
    lists = {"keep": options.keep, "unknowns": options.unknown, "varying": options.varying, "extra": options.extra}
    given = pdejet.Library(options.degree, options.order, terms=options.terms, **{k: v or () for k, v in lists.items()})
    folder, data, chosen = _prepared(options)
    chosen |= {"library": None if given == pdejet.Library() else given, "lhs": options.lhs}
    chosen |= {"checkpoint": folder and folder.checkpoint, "keep_checkpoint": True}
    _answer(options, folder, partial(pdejet.discover, data, **chosen))


def fit(options: Namespace) -> None:
    folder, data, chosen = _prepared(options)
    chosen |= {
        "each": options.each,
        "hidden": options.hidden,
        "bounds": dict(options.bound),
        "guess": dict(options.guess),
    }
    chosen |= {"given": dict(options.given)} if options.given else {}
    chosen |= {"library": pdejet.Library(terms=options.terms)} if options.terms else {}
    model = [Path(text[1:]).read_text("utf-8-sig") if text.startswith("@") else text for text in options.model]
    _answer(options, folder, partial(pdejet.fit, data, model, **chosen))


def describe(options: Namespace) -> None:
    with Progress("Reading the file", None, counted=False):
        content, text = inspect(options)
    output(options, content, text)


def info(options: Namespace) -> None:
    import torch

    content = {
        "version": pdejet.__version__,
        "python": platform.python_version(),
        "torch": torch.__version__,
        "isa": pdejet.ops.isa(),
        "isas": pdejet.ops.available_isas(),
        "threads": torch.get_num_threads(),
        "cuda": pdejet.ops.has_cuda(),
    }
    output(options, content, "\n".join(f"{key:8} {value}" for key, value in content.items()))


def _prepared(options: Namespace) -> tuple[Folder | None, list[Any], dict[str, Any]]:
    """The folder, the experiments, and the settings that `discover` and `fit` share."""
    folder = options.out and Folder(options)
    chosen = {name: getattr(options, name) for name in ("samples", "seed", "device")}
    chosen |= {
        name: value for name in ("noise", "time_limit", "backend") if (value := getattr(options, name)) is not None
    }
    with Progress("Reading the files", None, counted=False):
        return folder, experiments(options), chosen


def _answer(options: Namespace, folder: Folder | None, job: Callable[[], Any]) -> None:
    """Run, print, and save. Printing comes first, and a failure of either does not stop the other."""

    def deliver(result: Any, save: Callable[[Folder, Any], None]) -> None:
        if launched()[0]:  # Rank 0 has the same result.
            return
        try:
            output_answer(options, result)
        finally:
            if folder:
                save(folder, result)

    try:
        result = job()
    except pdejet.Interrupted as interruption:
        deliver(interruption.result, Folder.write_partial)
        raise
    deliver(result, Folder.write)
