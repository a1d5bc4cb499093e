"""Fits eight schools, and summarises the draws with ArviZ."""

from pathlib import Path

import arviz
import metrogpu

data = {"J": 8, "y": [28, 8, -3, 7, -1, 1, 18, 12], "sigma": [15, 10, 16, 11, 9, 11, 10, 18]}
run = metrogpu.sample(metrogpu.Stan(Path(__file__).with_name("eight-schools.stan"), data), seed=1)
fit = run.to_arviz()
print(arviz.summary(fit, var_names=["mu", "tau", "theta"]))
print(f"The mean effect is {float(fit.posterior['mu'].mean()):.2f}")
