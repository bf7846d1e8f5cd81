"""The folder that `--out` names."""

from __future__ import annotations

import io
import tempfile
from argparse import Namespace
from pathlib import Path
from typing import Any

from pdejet.checkpoint import of_rank
from pdejet.files import atomically, refuse_existing, remove_leftovers
from pdejet.fingerprint import fingerprint
from pdejet.ranks import launched


class Folder:
    """Checked when it is made, so that a bad one fails before the training and not after.

    While the files are being written, `unfinished` says by which command. Only that one may replace them unasked.
    """

    def __init__(self, options: Namespace) -> None:
        self.path, self.overwrite = options.out, options.overwrite
        self.checkpoint, self.partial = self.path / "checkpoint", self.path / "interrupted.pdejet"
        self.unfinished = self.path / ".pdejet-unfinished"
        self.command = fingerprint({name: v for name, v in vars(options).items() if name not in ("out", "json")})
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.path).close()
        except OSError as error:
            raise OSError(f"Cannot write in {self.path}: {error.strerror}. Give --out another folder.") from error
        self._refuse_a_result()

    def write(self, result: Any) -> None:
        """The result first and the pictures last. The checkpoint goes only when all are there."""
        self._refuse_a_result()
        _put(self.unfinished, self.command)
        remove_leftovers(saved := self.path / "result.pdejet")
        result.save(saved, overwrite=True)
        for suffix, text in (("json", result.to_json()), ("txt", str(result)), ("tex", result.to_latex())):
            _put(self.path / f"result.{suffix}", f"{text}\n".encode())
        for experiment in range(len(result.surfaces)):
            result.plot(experiment).savefig(picture := io.BytesIO(), format="png")
            _put(self.path / f"report{f'-{experiment + 1}' * (experiment > 0)}.png", picture.getvalue())
        checkpoints = [of_rank(self.checkpoint, rank) for rank in range(launched()[1])]
        for spent in (self.partial, self.unfinished, *checkpoints):
            spent.unlink(missing_ok=True)

    def write_partial(self, result: Any) -> None:
        result.save(self.partial, overwrite=True)

    def _refuse_a_result(self) -> None:
        if not (self.overwrite or (self.unfinished.is_file() and self.unfinished.read_bytes() == self.command)):
            for existing in (*self.path.glob("result.*"), *self.path.glob("report*.png")):
                refuse_existing(existing)


def _put(path: Path, content: bytes) -> None:
    remove_leftovers(path)
    with atomically(path) as file:
        file.write(content)
