"""Plots the Binder cumulants of three Ising lattices, which cross at the critical temperature.

Usage: finite_size_scaling.py [PLOT.png]
"""

import sys

import metrogpu
import numpy as np
from matplotlib.figure import Figure

temperatures = np.linspace(2.15, 2.4, 6)
figure = Figure()
axes = figure.subplots()
binders = {}
for side in (8, 16, 32):
    run = metrogpu.sample(metrogpu.Ising((side, side), temperature=temperatures), seed=1)
    binders[side] = run.mean["binder"]
    axes.errorbar(temperatures, binders[side], run.mcse["binder"], label=f"L = {side}")

# Below the critical point the larger lattice has the larger cumulant, and above it the smaller.
crossing = np.interp(0, binders[16] - binders[32], temperatures)
axes.axvline(2 / np.log(1 + np.sqrt(2)), color="grey", label="exact")
axes.set(xlabel="T", ylabel="Binder cumulant")
axes.legend()
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "binder.png")
print(f"The curves cross at T = {crossing:.3f}")
