"""The file that keeps a run's work, so that the same run can go on from it.

The file is a run of blocks. The first holds the signature and the key, a digest of the run's settings; each of the
others is an entry, a run of .npy arrays. A block ends with a seal: the signature again, where the block starts and
stops, and a checksum of the key, those places and the content. So each entry is found and checked by itself, and any
one seal tells a damaged checkpoint from a file of the user's.
"""

from __future__ import annotations

import hashlib
import mmap
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np

from pdejet.files import atomically, packed, unpacked, writing
from pdejet.fingerprint import fingerprint

SIGNATURE = b"\x89pdejet checkpoint\n"  # No text starts with that byte.
SEAL = struct.Struct(f"<{len(SIGNATURE)}sQQ32s")
DISK_BLOCK = 4096  # bytes that a crash can leave as zeros, with no seal among them


class Checkpoint:
    """The entries in `path` that a run with the same `settings` made, which may be any objects.

    A run that repeats to the bit asks to `recall` each step, and `append`s those that it has to compute. A run that
    keeps its whole state writes it by `supersede`, and finds it in `entries`. Only those two writers change the file.
    """

    def __init__(self, path: Path, settings: object) -> None:
        self.path, self._key = path, fingerprint(settings)
        self._head = SIGNATURE + self._key
        self._position = len(self._head) + SEAL.size  # of the next entry
        self._good = self._scan()  # where the content of each sound block stops, by its start

    def holds(self, cost: float) -> bool:
        """Whether the next entry is sound, and starts from this cost."""
        return self._position in self._good and unpacked(self._content(self._position))[0] == cost

    def recall(self) -> list[np.ndarray]:
        """The arrays of that entry, which is then passed."""
        arrays = unpacked(self._content(self._position))[1:]
        self._position = self._good[self._position] + SEAL.size
        return arrays

    def append(self, cost: float, arrays: Sequence[np.ndarray]) -> None:
        """Keep the outcome of a step from this cost, in place of all that was not recalled."""
        self._good = {}
        with writing(self.path), self.path.open("r+b") as file:
            self._write(file, self._head)
            file.truncate(file.seek(self._position))
            self._write(file, packed([np.array(cost), *arrays]))
            self._position = file.tell()

    def entries(self) -> list[list[np.ndarray]]:
        """The arrays of every sound entry, oldest first."""
        return [unpacked(content) for content in self._contents()]

    def supersede(self, arrays: Sequence[np.ndarray]) -> None:
        """Keep this entry, and only the one before it to fall back on."""
        with atomically(self.path) as file:
            good = dict(self._write(file, block) for block in (self._head, *self._contents()[-1:], packed(arrays)))
        self._good = good

    def _contents(self) -> list[bytes]:
        return [self._content(start) for start in self._good if start]

    def _content(self, start: int) -> bytes:
        with self.path.open("rb") as file:
            file.seek(start)
            return file.read(self._good[start] - start)

    def _checksum(self, start: int, content: bytes) -> bytes:
        return hashlib.sha256(self._key + struct.pack("<QQ", start, len(content)) + content).digest()

    def _write(self, file: BinaryIO, content: bytes) -> tuple[int, int]:
        start, stop = file.tell(), file.tell() + len(content)
        file.write(content + SEAL.pack(SIGNATURE, start, stop, self._checksum(start, content)))
        return start, stop

    def _scan(self) -> dict[int, int]:
        refusal = FileExistsError(f"{self.path} exists, and is not a checkpoint. Choose another place, or remove it.")
        if self.path.exists() and not self.path.is_file():
            raise refusal
        with writing(self.path):  # Fail before the work, and not after.
            self.path.open("ab").close()
        if not self.path.stat().st_size:
            return {}
        with self.path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as whole:
            ours = len(whole) <= DISK_BLOCK and SIGNATURE.startswith(whole[:].rstrip(b"\0"))
            ours, good, place = ours or whole[: len(SIGNATURE)] == SIGNATURE, {}, 0
            while 0 < (place := whole.find(SIGNATURE, place + 1)) <= len(whole) - SEAL.size:
                _, start, stop, checksum = SEAL.unpack_from(whole, place)
                # A cut leaves a seal before its place. One beyond it is in a copy within another file: an archive.
                if 0 < stop - start <= place <= stop:
                    sound = checksum == self._checksum(start, whole[place - (stop - start) : place])
                    ours = ours or sound or place == stop
                    if sound and place == stop:
                        good[start] = stop
        if not ours:
            raise refusal
        return good


def of_rank(path: Path, rank: int) -> Path:
    """Where each rank keeps a search's checkpoint: each holds its own patches."""
    return path.with_name(f"{path.name}.{rank}") if rank else path
