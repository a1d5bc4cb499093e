"""Persistent chains, for training. They start at random, make no warm-up and give no verdict."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._arrays import Reals, States, reals, states
from ._models import Boltzmann, Vartype


class Means(NamedTuple):
    """Over the chains: of each unit, and of x_i x_j in the order of the model's `edges`."""

    units: Reals
    edges: Reals


class Moments(NamedTuple):
    """Means over the chains, shaped like W, a and b."""

    weights: Reals
    visible: Reals
    hidden: Reals


class Machine:
    """Chains of a Boltzmann machine at its one temperature, with its clamps."""

    def __init__(
        self,
        model: Boltzmann,
        chains: int = 128,
        *,
        update: Literal["gibbs", "metropolis"] = "gibbs",
        seed: int | None = None,
        device: str | int = "auto",
    ) -> None:
        self._native = _native.Machine(model._native, (chains, update, seed, str(device)))
        self._shape = (chains, len(model.biases))

    def advance(self, sweeps: int = 1) -> None:
        """Makes so many sweeps."""
        self._native.advance(sweeps)

    def means(self) -> Means:
        """Those of the chains as they stand."""
        return Means(*self._native.means())

    def set_weights(self, biases: ArrayLike, weights: ArrayLike) -> None:
        """One bias per unit, and one weight per edge in the order of the model's `edges`."""
        self._native.set_weights(reals(biases), reals(weights))

    def clamp(self, units: Iterable[int] = (), values: ArrayLike = ()) -> None:
        """Holds these units, counted from 0, and frees all others. `values` is one row, or a row for each chain."""
        held = [int(unit) for unit in units]
        self._native.clamp(held, states(values, len(held)))

    @property
    def states(self) -> States:
        """By chain and unit. It can be set, to one row or to a row for each chain."""
        return self._native.states().reshape(self._shape)

    @states.setter
    def states(self, values: ArrayLike) -> None:
        self._native.set_states(states(values, self._shape[1]))


class RBM:
    """Chains of p(v, h) ∝ exp(beta (vᵀWh + a·v + b·h)). W has a row for each visible unit."""

    def __init__(
        self,
        w: ArrayLike,
        a: ArrayLike,
        b: ArrayLike,
        chains: int = 128,
        *,
        vartype: Vartype = "binary",
        beta: float = 1.0,
        update: Literal["gibbs", "metropolis"] = "gibbs",
        seed: int | None = None,
        device: str | int = "auto",
    ) -> None:
        self._chains, self._shape = chains, (int(np.size(a)), int(np.size(b)))
        self._native = _native.Rbm(
            *self._flat(w, a, b), vartype, beta, (chains, update, seed, str(device))
        )

    def _flat(self, w: ArrayLike, a: ArrayLike, b: ArrayLike) -> tuple[Reals, Reals, Reals]:
        return reals(w, self._shape, "W"), reals(a), reals(b)

    def sweep(self, sweeps: int = 1) -> None:
        """Updates both layers so many times."""
        self._native.advance(sweeps)

    def advance(self, sweeps: int = 1) -> Moments:
        """Like `sweep`, and returns the moments that it ends at."""
        self.sweep(sweeps)
        weights, visible, hidden = self._native.moments()
        return Moments(weights.reshape(self._shape), visible, hidden)

    def set_weights(self, w: ArrayLike, a: ArrayLike, b: ArrayLike) -> None:
        """New weights of the same shapes. The chains stay where they are."""
        self._native.set_weights(*self._flat(w, a, b))

    def clamp_visible(self, batch: ArrayLike | None) -> None:
        """Holds the visible units at a row of data for each chain. None frees them."""
        self._native.clamp_visible(None if batch is None else states(batch, self._shape[0]))

    @property
    def states(self) -> tuple[States, States]:
        """The visible and the hidden units, by chain."""
        both = self._native.states().reshape(self._chains, -1)
        return both[:, : self._shape[0]], both[:, self._shape[0] :]
