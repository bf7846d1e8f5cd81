"""Print the megabytes that steps need above the idle process: memory.py pdejet|deepymod SHAPE_INDEX."""

import re
import sys
from dataclasses import replace
from pathlib import Path

from steps import STANDARD, STEPS


def megabytes(entry: str) -> float:
    return int(re.findall(rf"{entry}:\s+(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


if __name__ == "__main__":
    make, shape = STEPS[sys.argv[1]], STANDARD[int(sys.argv[2])]
    make(replace(shape, points=16))()
    idle = megabytes("VmRSS")
    step = make(shape)
    for _ in range(3):
        step()
    print(round(megabytes("VmHWM") - idle))
