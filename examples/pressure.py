"""A fluid dynamicist's film of velocities round a post: the viscosity, and the pressure that nobody measured."""

import numpy as np

import pdejet

t, x, y = np.meshgrid(np.linspace(0, 3, 40), np.linspace(0, 5, 40), np.linspace(0, 5, 40), indexing="ij")
decay, is_post = np.exp(-2 * 0.1 * t), np.hypot(x - 2, y - 2.5) < 0.4
u = 0.5 - np.cos(x - 0.5 * t) * np.sin(y) * decay  # Taylor and Green's vortices, in a stream
v = np.sin(x - 0.5 * t) * np.cos(y) * decay
rng = np.random.default_rng(0)
measured = {name: np.where(is_post, np.nan, rng.normal(exact, 0.02)) for name, exact in {"u": u, "v": v}.items()}
data = pdejet.Data({"t": t, "x": x, "y": y}, measured, units={"t": "s", "x": "cm", "y": "cm", "u": "cm/s", "v": "cm/s"})

model = """
    u_t = -u*u_x - v*u_y - p_x + nu*lap(u)
    v_t = -u*v_x - v*v_y - p_y + nu*lap(v)
    u_x + v_y = 0
"""
result = pdejet.fit(data, model, hidden=["p"])
print(result)
print("The pressure along y = 1, at t = 1.5:", result.predict({"t": 1.5, "x": np.arange(1, 5), "y": 1})["p"])
result.plot().savefig("pressure.png")
