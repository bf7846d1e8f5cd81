"""The commands. Results go to standard output, and everything else to standard error."""

from __future__ import annotations

import json
import platform
import sys
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

import pdejet
from pdejet.cli.arguments import parser
from pdejet.cli.folder import Folder
from pdejet.cli.reading import experiments, inspect
from pdejet.team import launched

Output = tuple[dict[str, Any], str]  # as JSON and as text
FAILURES = ((OSError, 4), (FloatingPointError, 5), (ValueError, 3), (TypeError, 3), (ImportError, 3))


def main(arguments: Sequence[str] | None = None) -> int:
    options = parser().parse_args(arguments)
    try:
        content, text = {"demo": demo, "discover": discover, "inspect": inspect, "info": info}[options.command](options)
        if launched()[0] == 0:
            print(json.dumps(content) if options.json else text, flush=True)
    except KeyboardInterrupt as interruption:
        if result := getattr(interruption, "result", None):
            print(result.to_json() if options.json else result)
        print("pdejet: interrupted", file=sys.stderr)
        return 130
    except tuple(kind for kind, _ in FAILURES) as error:
        print(f"pdejet: {error}", file=sys.stderr)
        return next(code for kind, code in FAILURES if isinstance(error, kind))
    return 0


def demo(_: Namespace) -> Output:
    print("2,000 samples of u_t = -u*u_x + 0.1 u_xx, with 10% noise", file=sys.stderr)
    result = pdejet.discover(pdejet.datasets.burgers(2000, noise=0.1))
    return result.to_dict(), str(result)


def discover(options: Namespace) -> Output:
    library = pdejet.Library(
        options.degree, options.order, options.extra or (), terms=options.terms, keep=options.keep or ()
    )
    folder = options.out and Folder(options.out, options.overwrite)
    data = experiments(options)
    chosen = {name: getattr(options, name) for name in ("lhs", "samples", "seed", "device")}
    try:
        result = pdejet.discover(data, library=library, checkpoint=folder and folder.checkpoint, **chosen)
    except pdejet.Interrupted as interruption:
        if folder and launched()[0] == 0:
            interruption.result.save(folder.partial, overwrite=True)
        raise
    if folder and launched()[0] == 0:
        folder.write(result)
    return result.to_dict(), str(result)


def info(_: Namespace) -> Output:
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
    return content, "\n".join(f"{key:8} {value}" for key, value in content.items())
