"""Standard output."""

from __future__ import annotations

import json
import os
import sys
from argparse import Namespace
from typing import Any

from pdejet.files import writing


def output_answer(options: Namespace, answer: Any) -> None:
    """The JSON has the trail too. Its seconds differ from run to run, and so `to_dict` lacks it."""
    output(options, answer.to_dict() | {"trail": [stage._asdict() for stage in answer.stages]}, str(answer))


def output(options: Namespace, content: dict[str, Any], text: str) -> None:
    """One or the other, by `--json`. Letters that the terminal lacks, as in mm², become question marks."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    with writing("to standard output"):
        try:
            print(
                json.dumps(content) if options.json else text.encode(encoding, "replace").decode(encoding),
                flush=True,
            )
        except OSError:  # Python would try again as it exits, and fail with another code.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise
