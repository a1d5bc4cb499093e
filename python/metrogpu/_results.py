"""What the verbs return."""

import html
import json
import math
import pathlib
from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._arrays import Path, Reals, States
from ._models import Model

Draws = dict[str, NDArray[Any]]


def as_draws(arrays: Iterable[tuple[str, list[int], str, NDArray[np.uint8]]]) -> Draws:
    """Views, with the chain first."""
    return {
        name: data.view(kind).reshape(shape).swapaxes(0, 1) for name, shape, kind, data in arrays
    }


class Edges(NamedTuple):
    """The mean of x_i x_j on each edge. In a scan, the arrays have a last dimension of temperatures."""

    labels: list[tuple[str, str]]
    mean: Reals
    mcse: Reals


class Result:
    """It prints as the command's table, and has the fields of the command's JSON as attributes."""

    def __init__(self, report: _native.Report, model: Model | None = None) -> None:
        self._report, self._model = report, model

    @cached_property
    def json(self) -> dict[str, Any]:
        """What the command prints with --json."""
        return dict(json.loads(self._report.to_json()))

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and name != "json" and name in self.json:
            return self.json[name]
        raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *self.json})

    def __repr__(self) -> str:
        if self._report is None:
            return str(self._text)
        native = (
            self._model._native
            if self._model
            else _native.Model.from_json(json.dumps(self.json["model"]))
        )
        return self._report.text(native).rstrip()

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"

    def __getstate__(self) -> dict[str, Any]:
        """For other processes. A copy keeps the numbers and the table, but cannot draw the report."""
        return {**vars(self), "json": self.json, "_text": repr(self), "_report": None}

    def save_report(self, path: Path) -> None:
        """Writes a run's or a check's page of plots."""
        if self._report is None:
            raise ValueError("a result that was pickled cannot draw its report")
        pathlib.Path(path).write_text(self._report.page(), encoding="utf-8")


class Estimates(Result):
    def _field(self, field: str) -> dict[str, Any]:
        def values(name: str) -> Any:
            found = [result["estimates"][name].get(field) for result in self.json["results"]]
            found = [math.nan if value is None else value for value in found]
            return np.array(found) if len(found) > 1 else found[0]

        return {name: values(name) for name in self.json["results"][0]["estimates"]}

    @cached_property
    def mean(self) -> dict[str, Any]:
        """By quantity: a number or, in a scan, an array along the temperatures."""
        return self._field("mean")

    @property
    def beta(self) -> Reals:
        """The inverse temperatures. There are none for a mixture or a Stan program."""
        return np.array([result["beta"] for result in self.json["results"] if "beta" in result])

    @property
    def edges(self) -> Edges:
        """Those of a Boltzmann machine."""
        found = [result["edges"] for result in self.json["results"] if "edges" in result]
        if not found:
            raise ValueError("only a Boltzmann machine has edges")
        mean, mcse = (
            np.array([edges.get(field, [0.0] * len(edges["mean"])) for edges in found], float).T
            for field in ("mean", "mcse")
        )
        labels = [tuple(pair) for pair in found[0]["labels"]]
        return (
            Edges(labels, mean, mcse) if len(found) > 1 else Edges(labels, mean[:, 0], mcse[:, 0])
        )

    def to_pandas(self) -> Any:
        """A DataFrame with a row for each quantity or, in a scan, each beta and quantity."""
        import pandas

        frames = []
        for result in self.json["results"]:
            frame = pandas.DataFrame.from_dict(
                result["estimates"], orient="index", dtype=float
            ).rename_axis("quantity")
            frames.append(
                frame.assign(converged=result["converged"]) if "converged" in result else frame
            )
        return (
            pandas.concat(frames, keys=self.beta, names=["beta"]) if len(frames) > 1 else frames[0]
        )


class Exact(Estimates):
    """An exact answer."""


class Run(Estimates):
    """Estimates with error bars, and the kept draws. `converged`, `seed`, `results` and so on are the JSON's."""

    def __init__(self, report: _native.Report, model: Model | None, kept: Draws | Path) -> None:
        super().__init__(report, model)
        self._kept = kept if isinstance(kept, dict) else pathlib.Path(kept).absolute()

    @cached_property
    def mcse(self) -> dict[str, Any]:
        """The Monte Carlo standard errors, as `mean`."""
        return self._field("mcse")

    @property
    def posterior(self) -> Draws:
        """The kept draws by variable, with the dimensions (chain, draw, ...) and a scan's temperatures last."""
        if not isinstance(self._kept, dict):
            self._kept = as_draws(_native.stored_draws(self._kept))
        return self._kept

    def to_arviz(self) -> Any:
        """The kept draws, as ArviZ's own container."""
        import arviz

        draws = {name: array for name, array in self.posterior.items() if name != "last_state"}
        if not draws:
            raise ValueError("this run has no draws in memory or in a .zarr folder")
        groups = {"sample_stats": {"lp": draws.pop("lp__")}} if "lp__" in draws else {}
        options: dict[str, Any] = {}
        if len(self.beta) > 1:
            dims = {
                name: [*(f"{name}_dim_{axis}" for axis in range(array.ndim - 3)), "beta"]
                for name, array in draws.items()
            }
            options = {"coords": {"beta": self.beta}, "dims": dims}
        if arviz.__version__.startswith("0."):
            found = arviz.from_dict(posterior=draws, **groups, **options)
        else:
            found = arviz.from_dict({"posterior": draws, **groups}, **options)
        found.posterior.attrs.update(
            inference_library="metrogpu", converged=int(self.json["converged"])
        )
        return found


class Check(Result):
    """A GPU against the CPU and the exact answer. It is true only if it has `passed`."""

    def __bool__(self) -> bool:
        return bool(self.json["passed"])


class Anneal(Result):
    """A search for the lowest energy. `best` holds its `energy`, `objective` and `state`."""

    def __init__(self, report: _native.Report, model: Model) -> None:
        super().__init__(report, model)
        states, energies = report.last_states(model._native)
        self.energies: Reals = energies
        """Each chain's last."""
        self.states: States = states.reshape(len(energies), -1)
        """Each chain's last, by chain and unit."""


class NotConverged(RuntimeError):
    """The chains did not converge. `run` holds what they found, which is not to be trusted."""

    def __init__(self, message: str, run: Run) -> None:
        super().__init__(message, run)
        self.run = run

    def __str__(self) -> str:
        return str(self.args[0])
