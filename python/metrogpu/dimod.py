"""Samplers for dimod. `SimulatedAnnealingSampler` stands in for that of dwave-samplers."""

import time
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import dimod
import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._arrays import States, reals
from ._models import Boltzmann
from ._verbs import anneal, sample

__all__ = ["BoltzmannSampler", "SimulatedAnnealingSampler"]

# A GPU would idle on fewer reads.
_GPU_READS = 256


def _model(bqm: Any, variables: Sequence[Any], beta: float) -> Boltzmann:
    biases, (first, second, weights), offset = bqm.to_numpy_vectors(variable_order=variables)
    terms = (
        reals(biases),
        first.astype(np.uint32),
        second.astype(np.uint32),
        reals(weights),
        float(offset),
    )
    return Boltzmann._of(
        _native.Model.from_terms(bqm.vartype.name, terms, None, ([beta], False, [], False))
    )


def _require_whole(name: str, value: Any, least: int) -> None:
    if value is not None and not isinstance(value, Integral):
        raise TypeError(f"{name} must be an integer, and is {value!r}")
    if value is not None and int(value) < least:
        raise ValueError(f"{name} must be at least {least}, and is {value}")


class SimulatedAnnealingSampler(dimod.Sampler, dimod.Initialized):
    """Each read is one chain's anneal. Without `beta_range`, the range is taken from the weights."""

    @property
    def parameters(self) -> dict[str, list[str]]:
        names = "num_reads num_sweeps num_sweeps_per_beta beta_range beta_schedule seed initial_states initial_states_generator device"
        return {name: [] for name in names.split()} | {
            "beta_schedule_type": ["beta_schedule_options"]
        }

    @property
    def properties(self) -> dict[str, Any]:
        return {"beta_schedule_options": ("linear", "geometric", "custom")}

    def sample(
        self,
        bqm: Any,
        beta_range: Sequence[float] | None = None,
        num_reads: int | None = None,
        num_sweeps: int | None = None,
        num_sweeps_per_beta: int = 1,
        beta_schedule_type: str = "geometric",
        seed: int | None = None,
        *,
        beta_schedule: ArrayLike | None = None,
        initial_states: Any = None,
        initial_states_generator: str = "random",
        device: str | int | None = None,
        **unknown: Any,
    ) -> Any:
        """Returns a SampleSet. By default the CPU makes fewer than 256 reads, and any GPU more."""
        began = time.perf_counter_ns()
        self.remove_unknown_kwargs(**unknown)
        counts = {
            "num_reads": (num_reads, 1),
            "num_sweeps": (num_sweeps, 0),
            "num_sweeps_per_beta": (num_sweeps_per_beta, 1),
            "seed": (seed, 0),
        }
        for name, (value, least) in counts.items():
            _require_whole(name, value, least)
        if (beta_schedule_type == "custom") != (beta_schedule is not None):
            raise ValueError(
                "beta_schedule goes with beta_schedule_type='custom', and with no other"
            )
        if beta_range is not None and len(beta_range) != 2:
            raise ValueError("beta_range must be two numbers")
        schedule: Any = (
            "auto"
            if beta_schedule_type == "geometric" and beta_range is None
            else beta_schedule_type
        )
        sweeps = 1000 if num_sweeps is None else num_sweeps
        if beta_schedule is not None:
            schedule = reals(beta_schedule)
            sweeps = len(schedule) * num_sweeps_per_beta
        if num_sweeps not in (None, sweeps) or sweeps % num_sweeps_per_beta:
            raise ValueError("num_sweeps must be num_sweeps_per_beta times the number of betas")

        variables, starts, reads = bqm.variables, None, num_reads or 1
        if initial_states is not None or initial_states_generator != "random":
            parsed = self.parse_initial_states(
                bqm, initial_states, initial_states_generator, num_reads, seed
            )
            variables, starts, reads = (
                parsed.initial_states.variables,
                parsed.initial_states.record.sample,
                parsed.num_reads,
            )
        model, prepared = _model(bqm, variables, 1.0), time.perf_counter_ns()
        found = anneal(
            model,
            device=("cpu" if reads < _GPU_READS else "auto") if device is None else device,
            chains=reads,
            sweeps=sweeps,
            beta=None if beta_range is None else (beta_range[0], beta_range[1]),
            schedule=schedule,
            initial_states=starts,
            seed=seed,
        )
        timing = {
            "preprocessing_ns": prepared - began,
            "sampling_ns": time.perf_counter_ns() - prepared,
            "postprocessing_ns": 0,
        }
        info = {
            "beta_range": found.beta,
            "beta_schedule_type": beta_schedule_type,
            "timing": timing,
        }
        return dimod.SampleSet.from_samples(
            (found.states, variables), bqm.vartype, found.energies, info=info
        )


class BoltzmannSampler(dimod.Sampler):
    """Independent draws from exp(-beta E): the last states of `num_reads` chains that have converged."""

    @property
    def parameters(self) -> dict[str, list[str]]:
        return {name: [] for name in ("beta", "num_reads", "seed", "device", "time_limit")}

    @property
    def properties(self) -> dict[str, Any]:
        return {}

    def sample(
        self,
        bqm: Any,
        beta: float = 1.0,
        num_reads: int = 1,
        seed: int | None = None,
        *,
        device: str | int = "auto",
        time_limit: float | None = None,
        **unknown: Any,
    ) -> Any:
        """Returns a SampleSet, or raises metrogpu.NotConverged."""
        self.remove_unknown_kwargs(**unknown)
        _require_whole("num_reads", num_reads, 1)
        model, chains = _model(bqm, bqm.variables, beta), max(num_reads, 32)
        run = sample(
            model,
            device=device,
            chains=chains,
            seed=seed,
            time_limit=time_limit,
            keep_chains=1,
            last_states=True,
        )
        states: States = (
            run.posterior["last_state"][:num_reads, 0]
            if bqm.num_variables
            else np.zeros((num_reads, 0), np.int8)
        )
        return dimod.SampleSet.from_samples_bqm(
            (states, bqm.variables), bqm, info={"beta": beta, "seed": run.seed}
        )
