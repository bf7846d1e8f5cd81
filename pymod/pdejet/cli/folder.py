"""The folder that `--out` names."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Any

from pdejet.files import atomically, refuse_existing


class Folder:
    """Checked when it is made, so that a bad one fails before the training and not after."""

    def __init__(self, path: Path, overwrite: bool) -> None:
        self.path, self.overwrite = path, overwrite
        self.checkpoint, self.partial = path / "checkpoint", path / "interrupted.pdejet"
        try:
            path.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=path).close()
        except OSError as error:
            raise OSError(f"Cannot write in {path}: {error.strerror}. Give --out another folder.") from error
        if not overwrite:
            for existing in (*path.glob("result.*"), *path.glob("report*.png")):
                refuse_existing(existing)

    def write(self, result: Any) -> None:
        result.save(self.path / "result.pdejet", overwrite=self.overwrite)
        for suffix, text in (("json", result.to_json()), ("txt", str(result)), ("tex", result.to_latex())):
            with atomically(self.path / f"result.{suffix}") as file:
                file.write(f"{text}\n".encode())
        for experiment in range(len(result.surfaces)):
            with atomically(self.path / f"report{f'-{experiment + 1}' * (experiment > 0)}.png") as file:
                result.plot(experiment).savefig(file, format="png")
        self.partial.unlink(missing_ok=True)
