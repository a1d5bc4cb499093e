"""The samplers, by dimod's own tests and inside its composites."""

import unittest

import dimod
import dimod.testing
import numpy as np
import pytest
from metrogpu.dimod import BoltzmannSampler, SimulatedAnnealingSampler

BQM = dimod.generators.gnp_random_bqm(
    ["a", (0, 1), 7, frozenset("b"), 2, 3], 0.8, "SPIN", random_state=1
)
EXACT = dimod.ExactSolver().sample(BQM)


@dimod.testing.load_sampler_bqm_tests(SimulatedAnnealingSampler)
class TestAnnealer(unittest.TestCase):
    def test_api(self):
        dimod.testing.assert_sampler_api(SimulatedAnnealingSampler())


@dimod.testing.load_sampler_bqm_tests(BoltzmannSampler)
class TestBoltzmann(unittest.TestCase):
    def test_api(self):
        dimod.testing.assert_sampler_api(BoltzmannSampler())


@pytest.mark.parametrize(
    "wrap", [dimod.TrackingComposite, lambda child: dimod.TruncateComposite(child, 3)]
)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"num_reads": 300},
        {"beta_range": (0.1, 9), "beta_schedule_type": "linear", "num_sweeps": 50},
        {"beta_schedule": np.linspace(0, 9, 50), "beta_schedule_type": "custom"},
    ],
)
def test_a_composite_finds_the_ground_state(wrap, options):
    options = {"num_reads": 40, "seed": 1} | options
    found = wrap(SimulatedAnnealingSampler()).sample(BQM, **options)
    dimod.testing.assert_sampleset_energies(found, BQM)
    assert found.first.energy == pytest.approx(EXACT.first.energy)


def test_a_cubic_problem_is_solved_through_its_composite():
    sampler = dimod.HigherOrderComposite(SimulatedAnnealingSampler())
    found = sampler.sample_hising({}, {("a", "b", "c"): 1}, num_reads=20, seed=1)
    assert found.first.energy == -1


def test_no_sweeps_return_the_initial_states():
    found = SimulatedAnnealingSampler().sample(BQM, initial_states=EXACT, num_sweeps=0)
    assert list(found.samples(sorted_by=None)) == list(EXACT.samples(sorted_by=None))


def test_equilibrium_draws_have_the_exact_mean_energy():
    energies = BoltzmannSampler().sample(BQM, beta=0.7, num_reads=4096, seed=1).record.energy
    exact = np.average(EXACT.record.energy, weights=np.exp(-0.7 * EXACT.record.energy))
    assert energies.mean() == pytest.approx(exact, abs=4 * energies.std() / 64)
