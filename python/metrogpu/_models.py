"""The models, with the command line's options and defaults."""

import os
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._arrays import Path, Reals, reals, states, to_json
from ._native import Model as NativeModel

if TYPE_CHECKING:
    from typing_extensions import Self

Size: TypeAlias = int | Sequence[int] | None
Boundary: TypeAlias = Literal["periodic", "open"] | None
Vartype: TypeAlias = Literal["spin", "binary"]
Clamps: TypeAlias = Mapping[Any, int] | None


class Model:
    """A validated distribution. It can be pickled."""

    _native: NativeModel

    @classmethod
    def _of(cls, native: NativeModel) -> "Self":
        model = cls.__new__(cls)
        model._native = native
        return model

    def __getstate__(self) -> str:
        return self._native.to_json()

    def __setstate__(self, state: str) -> None:
        self._native = NativeModel.from_json(state)

    def __repr__(self) -> str:
        return str(self._native)


class Mixture(Model):
    """A Gaussian mixture.

    Each argument has one entry per component: a number, or in more dimensions a vector or a matrix.
    Give `sds` or `covariances`. The weights are equal if left out. With no arguments it is the default mixture.
    """

    def __init__(
        self,
        weights: ArrayLike | None = None,
        means: ArrayLike | None = None,
        sds: ArrayLike | None = None,
        *,
        covariances: ArrayLike | None = None,
    ) -> None:
        given = {"weights": weights, "means": means, "sds": sds, "covariances": covariances}
        given = {name: value for name, value in given.items() if value is not None}
        if given:
            self._native = NativeModel.from_json(to_json({"name": "mixture", **given}))
        else:
            self._native = NativeModel.from_arguments(["mixture"])

    @classmethod
    def read(cls, path: Path) -> "Mixture":
        """From a TOML or JSON file."""
        return cls._of(NativeModel.from_arguments(["mixture", "--", os.fspath(path)]))


def _lattice(name: str, **options: Any) -> NativeModel:
    def word(option: str, value: Any) -> str:
        values = ("x" if option == "size" else ",").join(map(str, np.ravel(value).tolist()))
        return f"--{option.replace('_', '-')}={values}"

    return NativeModel.from_arguments(
        [name, *(word(*pair) for pair in options.items() if pair[1] is not None)]
    )


class Ising(Model):
    """H = -J sum s_i s_j - h sum s_i. `size` is one to three sides. Several temperatures make a scan."""

    def __init__(
        self,
        size: Size = None,
        *,
        beta: ArrayLike | None = None,
        temperature: ArrayLike | None = None,
        coupling: float | None = None,
        field: float | None = None,
        boundary: Boundary = None,
        geometry: Literal["square", "triangular", "honeycomb"] | None = None,
    ) -> None:
        self._native = _lattice(
            "ising",
            size=size,
            beta=beta,
            temperature=temperature,
            coupling=coupling,
            field=field,
            boundary=boundary,
            geometry=geometry,
        )


class SpinGlass(Model):
    """`disorder` samples of ±J bonds, which `disorder_seed` fixes."""

    def __init__(
        self,
        size: Size = None,
        *,
        beta: ArrayLike | None = None,
        temperature: ArrayLike | None = None,
        disorder: int | None = None,
        disorder_seed: int | None = None,
        boundary: Boundary = None,
    ) -> None:
        self._native = _lattice(
            "spin-glass",
            size=size,
            beta=beta,
            temperature=temperature,
            disorder=disorder,
            disorder_seed=disorder_seed,
            boundary=boundary,
        )


class Potts(Model):
    """H = -J sum delta(s_i, s_j), with q values of a spin."""

    def __init__(
        self,
        size: Size = None,
        *,
        q: int | None = None,
        beta: ArrayLike | None = None,
        temperature: ArrayLike | None = None,
        coupling: float | None = None,
        boundary: Boundary = None,
    ) -> None:
        self._native = _lattice(
            "potts",
            size=size,
            q=q,
            beta=beta,
            temperature=temperature,
            coupling=coupling,
            boundary=boundary,
        )


class XY(Model):
    """H = -J sum cos(a_i - a_j)."""

    def __init__(
        self,
        size: Size = None,
        *,
        beta: ArrayLike | None = None,
        temperature: ArrayLike | None = None,
        coupling: float | None = None,
        boundary: Boundary = None,
    ) -> None:
        self._native = _lattice(
            "xy",
            size=size,
            beta=beta,
            temperature=temperature,
            coupling=coupling,
            boundary=boundary,
        )


def _options(
    beta: ArrayLike | None,
    temperature: ArrayLike | None,
    maximize: bool,
    clamp: Clamps,
    log_z: bool,
) -> tuple[list[float], bool, list[tuple[str, int]], bool]:
    if temperature is not None:
        if beta is not None or not (reals(temperature) > 0).all():
            raise ValueError("give beta, or a positive temperature")
        beta = 1 / reals(temperature)
    clamps = [(str(label), int(states([value], 1)[0])) for label, value in (clamp or {}).items()]
    return reals(1.0 if beta is None else beta).tolist(), maximize, clamps, log_z


class Boltzmann(Model):
    """p(x) ∝ exp(-beta E), with E = offset + biases·x + xᵀ couplings x.

    `couplings` is a square array or SciPy sparse matrix, so entries (i, j) and (j, i) add. Its diagonal is a bias
    for binary units, and a constant for spins. `clamp` maps labels, by default 0, 1, ..., to values. With `maximize`
    the energy is the negative of that function. With `log_z` a run also estimates the log partition function.
    """

    def __init__(
        self,
        couplings: Any,
        biases: ArrayLike | None = None,
        *,
        vartype: Vartype,
        offset: float = 0.0,
        labels: Iterable[Hashable] | None = None,
        beta: ArrayLike | None = None,
        temperature: ArrayLike | None = None,
        maximize: bool = False,
        clamp: Clamps = None,
        log_z: bool = False,
    ) -> None:
        is_sparse = hasattr(couplings, "tocoo")
        matrix: Any = couplings.tocoo() if is_sparse else np.asarray(couplings)
        if len(matrix.shape) != 2 or matrix.shape[0] != matrix.shape[1]:
            raise ValueError(f"the couplings have the shape {matrix.shape}, but must be square")
        rows, columns = (matrix.row, matrix.col) if is_sparse else matrix.nonzero()
        weights = reals(matrix.data if is_sparse else matrix[rows, columns])
        linear = (
            np.zeros(matrix.shape[0])
            if biases is None
            else reals(biases, matrix.shape[:1], "biases")
        )
        terms = (linear, rows.astype(np.uint32), columns.astype(np.uint32), weights, offset)
        names = None if labels is None else [str(label) for label in labels]
        self._native = NativeModel.from_terms(
            vartype, terms, names, _options(beta, temperature, maximize, clamp, log_z)
        )

    @classmethod
    def read(
        cls,
        path: Path,
        format: Literal["gset", "biqmac", "qbsolv", "coo", "bqm-json", "dense"] | None = None,
        *,
        vartype: Vartype | None = None,
        beta: ArrayLike | None = None,
        temperature: ArrayLike | None = None,
        maximize: bool = False,
        clamp: Clamps = None,
        log_z: bool = False,
    ) -> "Boltzmann":
        """From a file. The format and the vartype may be left out where the file states them."""
        return cls._of(
            NativeModel.from_file(
                path, format, vartype, _options(beta, temperature, maximize, clamp, log_z)
            )
        )

    @property
    def labels(self) -> list[str]:
        """Those of the units, in the order of a state."""
        return self._native.labels()

    @property
    def biases(self) -> Reals:
        """One per unit."""
        return self._native.terms()[0]

    @property
    def edges(self) -> NDArray[np.uint32]:
        """Each edge once, as a row of two units, in ascending order."""
        return self._native.terms()[1].reshape(-1, 2)

    @property
    def weights(self) -> Reals:
        """One per edge."""
        return self._native.terms()[2]


class Stan(Model):
    """The posterior of a Stan program, given as its text or as the path of a file.

    `data` and `init` are mappings of numbers and arrays, or the paths of JSON files.
    """

    def __init__(
        self,
        program: Path,
        data: Mapping[str, Any] | Path | None = None,
        *,
        init: Mapping[str, Any] | Path | None = None,
    ) -> None:
        def text(given: Mapping[str, Any] | Path | None) -> str | None:
            if given is None:
                return None
            return (
                NativeModel.read_text(given)
                if isinstance(given, str | os.PathLike)
                else to_json(given)
            )

        source = (
            program
            if isinstance(program, str) and "{" in program
            else NativeModel.read_text(program)
        )
        self._native = NativeModel.stan(source, text(data), text(init))
