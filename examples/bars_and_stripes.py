"""Trains an RBM on the 14 patterns of 3x3 bars and stripes, by persistent contrastive divergence."""

from itertools import product

import metrogpu
import numpy as np

HIDDEN, STEPS = 16, 20_000
stripes = [np.repeat(row, 3).reshape(3, 3) for row in product((0, 1), repeat=3)]
patterns = np.unique([image.ravel() for rows in stripes for image in (rows, rows.T)], axis=0)
batch = np.tile(patterns, (16, 1))

w, a, b = np.random.default_rng(1).normal(0, 0.3, (9, HIDDEN)), np.zeros(9), np.zeros(HIDDEN)
data = metrogpu.RBM(w, a, b, chains=len(batch), seed=1, device="cpu")
fantasy = metrogpu.RBM(w, a, b, chains=512, seed=2, device="cpu")
data.clamp_visible(batch)

for step in range(STEPS):
    rate = 0.3 * (1 - step / STEPS)
    for weights, seen, imagined in zip(
        (w, a, b), data.advance(1), fantasy.advance(10), strict=True
    ):
        weights += rate * (seen - imagined)
    data.set_weights(w, a, b)
    fantasy.set_weights(w, a, b)

couplings = np.block([[np.zeros((9, 9)), w], [np.zeros((HIDDEN, 9 + HIDDEN))]])
trained = metrogpu.Boltzmann(-couplings, -np.concatenate([a, b]), vartype="binary")
free_energies = patterns @ a + np.logaddexp(0, patterns @ w + b).sum(axis=1)
likelihood = free_energies.mean() - metrogpu.exact(trained).mean["log_z"]
print(
    f"The best log-likelihood is {-np.log(len(patterns)):.3f}, and this RBM's is {likelihood:.3f}"
)
