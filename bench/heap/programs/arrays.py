"""Steps a wave on a grid in NumPy, as it is usually written: each operation makes a new array."""
import numpy as np

SIDE = 2100
axis = np.linspace(-1, 1, SIDE)
now = np.exp(-40 * (axis[:, None] ** 2 + axis[None, :] ** 2))
before = now.copy()
for _ in range(5):
    around = np.roll(now, 1, 0) + np.roll(now, -1, 0) + np.roll(now, 1, 1) + np.roll(now, -1, 1)
    now, before = 2 * now - before + 0.2 * (around - 4 * now), now
print(f"{(now * now).sum():.6g}")
