"""Times random-walk Metropolis on the default mixture as a jitted JAX scan.

Usage: peer_jax.py plain|tuned CHAINS THIN SECONDS. Prints the steps per second.

`plain` is the usual way to write it: one chain, a key for each, and `vmap`. `tuned` is the fastest
form found: one key for all chains, a uniform step, and chains along the last axis.
"""

import sys
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from timing import report_rate

WEIGHTS = (0.3, 0.5, 0.2)
MEANS = (-2.0, 1.0, 4.0)
SDS = (0.8, 0.5, 1.2)
MEAN, SD = 0.7, 2.24
STEP_SD = 2.5
DRAWS_PER_CALL = 20

State = tuple[jax.Array, jax.Array]
# Gives a step and a uniform number for each chain.
Randomness = Callable[[jax.Array, tuple[int, ...]], State]


def log_density(x: jax.Array) -> jax.Array:
    shape = (-1,) + (1,) * x.ndim
    weights, means, sds = (jnp.array(v).reshape(shape) for v in (WEIGHTS, MEANS, SDS))
    terms = jnp.log(weights / sds) - 0.5 * ((x - means) / sds) ** 2
    return jax.nn.logsumexp(terms, axis=0)


def normal_step(key: jax.Array, shape: tuple[int, ...]) -> State:
    for_step, for_accept = jax.random.split(key)
    return STEP_SD * jax.random.normal(for_step, shape), jax.random.uniform(for_accept, shape)


def uniform_step(key: jax.Array, shape: tuple[int, ...]) -> State:
    step, accept = jax.random.uniform(key, (2, *shape))
    return STEP_SD * 3**0.5 * (2 * step - 1), accept


def sample(randomness: Randomness, thin: int, key: jax.Array, x: jax.Array) -> State:
    """Returns the last positions and the draws."""

    def advance(state: State, key: jax.Array) -> tuple[State, None]:
        x, density = state
        step, uniform = randomness(key, x.shape)
        proposed = log_density(x + step)
        accepted = jnp.log(uniform) < proposed - density
        return (jnp.where(accepted, x + step, x), jnp.where(accepted, proposed, density)), None

    def draw(state: State, key: jax.Array) -> tuple[State, jax.Array]:
        state, _ = jax.lax.scan(advance, state, jax.random.split(key, thin))
        return state, state[0]

    (x, _), draws = jax.lax.scan(draw, (x, log_density(x)), jax.random.split(key, DRAWS_PER_CALL))
    return x, draws


def main() -> None:
    style, chains, thin = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])

    @jax.jit
    def sample_all(key: jax.Array, x: jax.Array) -> State:
        if style == "tuned":
            return sample(uniform_step, thin, key, x)
        return jax.vmap(partial(sample, normal_step, thin))(jax.random.split(key, chains), x)

    key, x = jax.random.key(1), jnp.zeros(chains)

    def work() -> int:
        nonlocal key, x
        key, fresh = jax.random.split(key)
        x, draws = sample_all(fresh, x)
        draws.block_until_ready()
        return chains * thin * DRAWS_PER_CALL

    report_rate(work, float(sys.argv[4]))
    if abs(float(x.mean()) - MEAN) > 5 * SD / chains**0.5:
        sys.exit(f"JAX's mean is {x.mean()}, not {MEAN}")


if __name__ == "__main__":
    main()
