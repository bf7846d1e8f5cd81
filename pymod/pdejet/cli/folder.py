"""The folder that `--out` names."""

from __future__ import annotations

import io
import tempfile
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pdejet.checkpoint import of_rank
from pdejet.files import atomically, refuse_existing, remove_leftovers
from pdejet.fingerprint import fingerprint
from pdejet.ranks import launched


class Folder:
    """Checked when it is made, so that a bad one fails before the training and not after.

    `patterns` match the files that the command writes.

    While the files are being written, `unfinished` says by which command. Only that one may replace them unasked.
    """

    def __init__(self, options: Namespace, patterns: Sequence[str] = ("result.*", "report*.png")) -> None:
        self.path, self.overwrite, self.patterns = options.out, options.overwrite, patterns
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
        texts = {"json": f"{result.to_json()}\n", "txt": f"{result}\n", "tex": result.to_tex(), "csv": result.to_csv()}
        for suffix, text in texts.items():
            self.put(f"result.{suffix}", text)
        for experiment in range(len(result.surfaces)):
            self.draw("report", experiment, result.plot(experiment))
        checkpoints = [of_rank(self.checkpoint, rank) for rank in range(launched()[1])]
        for spent in (self.partial, self.unfinished, *checkpoints):
            spent.unlink(missing_ok=True)

    def put(self, name: str, text: str) -> None:
        """A spreadsheet reads CSV as UTF-8 only after a byte order mark."""
        _put(self.path / name, text.encode("utf-8-sig" if name.endswith(".csv") and not text.isascii() else "utf-8"))

    def draw(self, stem: str, number: int, figure: Any) -> None:
        figure.savefig(picture := io.BytesIO(), format="png")
        _put(self.path / (f"{stem}-{number + 1}.png" if number else f"{stem}.png"), picture.getvalue())

    def write_partial(self, result: Any) -> None:
        result.save(self.partial, overwrite=True)

    def _refuse_a_result(self) -> None:
        if not (self.overwrite or (self.unfinished.is_file() and self.unfinished.read_bytes() == self.command)):
            for existing in (path for pattern in self.patterns for path in self.path.glob(pattern)):
                refuse_existing(existing)


def _put(path: Path, content: bytes) -> None:
    remove_leftovers(path)
    with atomically(path) as file:
        file.write(content)
