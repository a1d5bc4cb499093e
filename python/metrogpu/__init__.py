"""Metropolis sampling on any GPU, with honest error bars.

Build a model, and pass it to `sample`, `check`, `exact` or `anneal`:

>>> import metrogpu
>>> run = metrogpu.sample(metrogpu.Ising((16, 16), temperature=2.5), seed=1)
>>> round(run.mean["energy"], 1)
-1.1

Bad input raises ValueError, a failed device RuntimeError, and a failed disk OSError.
"""

from ._models import XY, Boltzmann, Ising, Mixture, Model, Potts, SpinGlass, Stan
from ._native import VERSION as __version__
from ._results import Anneal, Check, Edges, Exact, NotConverged, Run
from ._training import RBM, Machine, Means, Moments
from ._verbs import anneal, bench, check, devices, exact, merge, resume, sample, show

__all__ = [
    "RBM",
    "XY",
    "Anneal",
    "Boltzmann",
    "Check",
    "Edges",
    "Exact",
    "Ising",
    "Machine",
    "Means",
    "Mixture",
    "Model",
    "Moments",
    "NotConverged",
    "Potts",
    "Run",
    "SpinGlass",
    "Stan",
    "__version__",
    "anneal",
    "bench",
    "check",
    "devices",
    "exact",
    "merge",
    "resume",
    "sample",
    "show",
]
