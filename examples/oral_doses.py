"""A pharmacologist's study: three subjects take a dose every 12 hours, and only their blood is sampled."""

import numpy as np

import pdejet

hours, doses = np.array([0.25, 0.5, 1, 2, 4, 8, 11.5, 13, 16, 23.5, 26, 36, 48]), [100, 200, 400]
since = np.maximum(hours[:, None] - [0, 12, 24], 0)
per_dose = (1.2 / (1.2 - 0.15) * (np.exp(-0.15 * since) - np.exp(-1.2 * since)) / 40).sum(1)
rng = np.random.default_rng(1)
subjects = [pdejet.Data({"t": hours}, {"C": dose * per_dose * rng.lognormal(0, 0.05, len(hours))}) for dose in doses]

model = """
    gut_t = -ka*gut
    body_t = ka*gut - ke*body
    gut = 0, body = 0 at t = 0
    gut += dose at t = 0, 12, 24
    C = body/V
"""
# Without the bound, the two rates could change places, and the result would say so.
result = pdejet.fit(subjects, model, given={"dose": doses}, bounds={"ka": (0.5, None)}, noise="log")
print(result)
print("Half-life:", result.predict("log(2)/ke"))
print("Clearance:", result.predict("ke*V"))
result.plot().savefig("oral_doses.png")
