"""Times NumPyro's NUTS on one of the posteriors, compilation left out.

Usage: peer_numpyro.py NAME DATA ESS [CHAINS]. Prints the seconds that it would take to reach that smallest ESS,
warm-up included, with the better of a diagonal and a dense mass matrix. One chain runs in f64. More are
vectorised, in f32, as on a GPU.
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro import distributions as dist
from numpyro import factor, sample
from numpyro.diagnostics import effective_sample_size
from numpyro.distributions import constraints
from numpyro.infer.hmc import hmc
from numpyro.infer.util import initialize_model

WARMUP, DRAWS, TRACED_CHAINS = 1000, 3000, 32
Data = dict[str, Any]


def flat(name: str, support: Any = constraints.real, *shape: int) -> Any:
    return sample(name, dist.ImproperUniform(support, (), shape))


def normal(name: str, scale: float, *shape: int) -> Any:
    return sample(name, dist.Normal(0, scale).expand(shape))


def eight_schools(d: Data) -> None:
    theta = normal("mu", 5) + sample("tau", dist.HalfCauchy(5)) * normal("z", 1, d["J"])
    sample("y", dist.Normal(numpyro.deterministic("theta", theta), d["sigma"]), obs=d["y"])


def kidiq(d: Data) -> None:
    mean = flat("a") + flat("b") * d["mom_iq"]
    sample("y", dist.Normal(mean, sample("sigma", dist.HalfCauchy(2.5))), obs=d["kid_score"])


def earnings(d: Data) -> None:
    sample(
        "y",
        dist.Normal(flat("a") + flat("b") * d["height"], flat("sigma", constraints.positive)),
        obs=d["earn"],
    )


def kilpisjarvi_mod(d: Data) -> None:
    a, b = (
        sample(name, dist.Normal(d[f"pmu{name}"], d[f"ps{name}"])) for name in ("alpha", "beta")
    )
    sample("y", dist.Normal(a + b * d["x"], flat("sigma", constraints.positive)), obs=d["y"])


def sblrc(d: Data) -> None:
    sample(
        "y",
        dist.Normal(d["X"] @ normal("b", 10, d["D"]), sample("sigma", dist.HalfNormal(10))),
        obs=d["y"],
    )


def ark(d: Data) -> None:
    y, order = d["y"], d["K"]
    lags = np.stack([y[order - lag : -lag] for lag in range(1, order + 1)], axis=1)
    mean = normal("a", 10) + lags @ normal("b", 10, order)
    sample("y", dist.Normal(mean, sample("sigma", dist.HalfCauchy(2.5))), obs=y[order:])


def recurrence(rate: Any, inputs: Any) -> Any:
    """x[t] = inputs[t] + rate × x[t − 1]."""
    return jax.lax.scan(lambda last, new: (new + rate * last,) * 2, 0.0, inputs)[1]


def arma(d: Data) -> None:
    mu, y = normal("mu", 10), d["y"]
    errors = recurrence(-normal("theta", 2), y - mu - normal("phi", 2) * jnp.append(mu, y[:-1]))
    factor("y", dist.Normal(0, sample("sigma", dist.HalfCauchy(2.5))).log_prob(errors).sum())


def garch(d: Data) -> None:
    mu, first = flat("mu"), sample("alpha1", dist.Uniform())
    second = numpyro.deterministic("beta1", (1 - first) * sample("share", dist.Uniform()))
    factor("jacobian", jnp.log1p(-first))
    shocks = flat("alpha0", constraints.positive) + first * (d["y"][:-1] - mu) ** 2
    sample(
        "y",
        dist.Normal(mu, jnp.sqrt(recurrence(second, jnp.append(d["sigma1"] ** 2, shocks)))),
        obs=d["y"],
    )


def low_dim_gauss_mix(d: Data) -> None:
    mu, theta = flat("mu", constraints.ordered_vector, 2), sample("theta", dist.Beta(5, 5))
    sigma = sample("sigma", dist.HalfNormal(2).expand([2]))
    first, second = (dist.Normal(mu[k], sigma[k]).log_prob(d["y"]) for k in (0, 1))
    factor(
        "y",
        jnp.logaddexp(jnp.log(theta) + first, jnp.log1p(-theta) + second).sum() - (mu**2).sum() / 8,
    )


def diamonds(d: Data) -> None:
    centred, sigma = d["X"][:, 1:] - d["X"][:, 1:].mean(axis=0), flat("sigma", constraints.positive)
    factor("prior", dist.StudentT(3, 0, 10).log_prob(sigma))
    mean = sample("a", dist.StudentT(3, 8, 10)) + centred @ normal("b", 1, d["K"] - 1)
    sample("y", dist.Normal(mean, sigma), obs=d["Y"])


def logistic(d: Data) -> None:
    sample("y", dist.Bernoulli(logits=d["X"] @ normal("b", 2, d["D"])), obs=d["y"])


def probit(d: Data) -> None:
    margins = (2 * d["y"] - 1) * (d["X"] @ normal("b", 2, d["D"]))
    factor("y", jax.scipy.stats.norm.logcdf(margins).sum())


def survival(d: Data) -> None:
    scales = jnp.exp(d["X"] @ normal("b", 2, d["D"]))
    sample("y", dist.Weibull(scales, sample("shape", dist.Exponential())), obs=d["y"])


def robust(d: Data) -> None:
    nu, sigma = sample("nu", dist.Gamma(2, 0.1)), sample("sigma", dist.Exponential())
    sample("y", dist.StudentT(nu, d["X"] @ normal("b", 2, d["D"]), sigma), obs=d["y"])


def counts(d: Data) -> None:
    effects = sample("tau", dist.Exponential()) * normal("z", 1, d["J"])[d["group"] - 1]
    sample(
        "y", dist.Poisson(jnp.exp(normal("mu", 2) + effects + normal("b", 2) * d["x"])), obs=d["y"]
    )


def seconds(
    model: Callable[[Data], None], data: Data, is_dense: bool, ess: float, chains: int
) -> float:
    start, potential, constrain, _ = initialize_model(jax.random.key(1), model, model_args=(data,))
    begin, step = hmc(potential, algo="NUTS")

    def first(key: jax.Array) -> Any:
        return begin(start, WARMUP, dense_mass=is_dense, trajectory_length=None, rng_key=key)

    keys = jax.random.split(jax.random.key(2), chains)
    state, step_all = (
        (first(keys[0]), step) if chains == 1 else (jax.vmap(first)(keys), jax.vmap(step))
    )

    def advance(state: Any, _: None) -> tuple[Any, Any]:
        state = step_all(state)
        kept = jax.tree.map(lambda z: z[None] if chains == 1 else z[:TRACED_CHAINS], state.z)
        return state, kept

    # One compiled stretch serves for the warm-up, and then for the draws.
    stretch = (
        jax.jit(lambda state: jax.lax.scan(advance, state, length=WARMUP)).lower(state).compile()
    )
    times, parts = [], []
    for _ in range(1 + (DRAWS // WARMUP if chains == 1 else 1)):
        began = time.perf_counter()
        state, draws = jax.block_until_ready(stretch(state))
        times.append(time.perf_counter() - began)
        parts.append(jax.vmap(jax.vmap(constrain))(draws))
    series = (np.concatenate([part[name] for part in parts[1:]]) for name in parts[0])
    traced = min(float(effective_sample_size(draws.swapaxes(0, 1)).min()) for draws in series)
    return times[0] + sum(times[1:]) * ess / (traced * chains / min(chains, TRACED_CHAINS))


def main() -> None:
    chains = int(sys.argv[4]) if len(sys.argv) > 4 else 1
    numpyro.enable_x64(chains == 1)
    given = json.loads(Path(sys.argv[2]).read_text())
    data = {
        name: np.asarray(value) if isinstance(value, list) else value
        for name, value in given.items()
    }
    model = globals()[sys.argv[1].lower()]
    # A diagonal matrix takes minutes on diamonds.
    options = (True,) if model is diamonds else (True, False)
    print(min(seconds(model, data, is_dense, float(sys.argv[3]), chains) for is_dense in options))


if __name__ == "__main__":
    main()
