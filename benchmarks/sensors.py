"""calibration.py for the data that splines in space take: 4 to 12 fixed sensors, a few frames, or scattered samples."""

from __future__ import annotations

import numpy as np
from scipy.interpolate import RectBivariateSpline

import calibration
import pdejet
from claims import Case
from instruments import FAMILIES, ON_A_LINE, measured, solved, with_library

LAYOUTS = [*["sensors"] * 7, "frames", "scattered", "scattered"]  # by the last digit of the seed
SHARED = ["white", "smoothed in both", "force", "lacking"]
FAULTS = {
    "sensors": [*SHARED, "smoothed in time", "offsets", "gains", "quantised", "several", "several"],
    "frames": [*SHARED, "smoothed in space", "flicker"],
    "scattered": SHARED,
}


def drawn(seed: int) -> Case:
    """Half of the libraries that lack a term meet several faults too."""
    rng = np.random.default_rng(seed)
    name = str(rng.choice([name for name, family in FAMILIES.items() if "f" not in family.ranges]))
    truth = {term: rng.uniform(*ends) for term, ends in FAMILIES[name].ranges.items()}
    layout = LAYOUTS[seed % len(LAYOUTS)]
    fault = str(rng.choice(FAULTS[layout]))
    coords, fields = solved(rng, FAMILIES[name], truth, (fault == "force") * rng.uniform(0.03, 0.2))
    t, x = np.linspace(0, coords["t"][-1], rng.integers(100, 400)), np.linspace(0, coords["x"][-1], 100)
    if layout == "sensors":
        count = rng.integers(4, 13)
        x = rng.uniform(0.2, 0.35) * (np.arange(count) + rng.uniform(0.5, 0.8, count))
    elif layout == "frames":
        t = np.linspace(0, t[-1] / 2, rng.integers(5, 13))
    u = RectBivariateSpline(coords["t"], coords["x"], fields["u"], kx=5, ky=5)(t, x)
    is_several = layout == "sensors" and (fault == "several" or (fault == "lacking" and rng.random() < 0.5))
    for part in ["gains", "offsets", "smoothed in time"] if is_several else [fault]:
        u = measured(rng, u, part)
    t, x = np.meshgrid(t, x, indexing="ij")
    kept = rng.permutation(u.size)[: rng.integers(1000, 2400) if layout == "scattered" else None]
    data = pdejet.Data({"t": t.ravel()[kept], "x": x.ravel()[kept]}, {"u": u.ravel()[kept]})
    library = ON_A_LINE[: 12 if "u_xxx" in truth else 9] + (["u_t"] if "u_t" in truth else [])
    return with_library(rng, name, fault, data, truth, library)


if __name__ == "__main__":
    calibration.main(drawn)
