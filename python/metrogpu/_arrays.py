"""Turns what users give into what the native module takes."""

import json
import math
import os
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Path: TypeAlias = str | os.PathLike[str]
Reals: TypeAlias = NDArray[np.float64]
States: TypeAlias = NDArray[np.int8]


def dense(values: Any) -> Any:
    return values.toarray() if hasattr(values, "toarray") else values


def reals(values: ArrayLike, shape: tuple[int, ...] | None = None, name: str = "") -> Reals:
    """Flat and in C order. It copies only an array of another type or order."""
    array = np.asarray(dense(values))
    if shape is not None and array.shape != shape:
        raise ValueError(f"{name} has the shape {array.shape}, but must have {shape}")
    if np.iscomplexobj(array):
        raise ValueError("the numbers must be real")
    return np.require(array, np.float64, ["C", "A"]).reshape(-1)


def states(values: ArrayLike, width: int) -> States:
    """Flat, from one row of `width` values or several."""
    array = np.asarray(dense(values))
    if array.ndim > 2 or array.shape[-1:] != (width,):
        raise ValueError(f"the values have the shape {array.shape}, but must be rows of {width}")
    if not ((array == 0) | (array == 1) | (array == -1)).all():
        raise ValueError("a unit's value must be -1, 0 or 1")
    return np.ascontiguousarray(array, np.int8).reshape(-1)


def whole(value: float | None, name: str) -> int | None:
    """A count, also as 1e6."""
    if value is not None and (not math.isfinite(value) or value < 0 or value != int(value)):
        raise ValueError(f"{name} is {value}, but must be a whole number that is not negative")
    return None if value is None else int(value)


def to_json(variables: Mapping[str, Any]) -> str:
    """Arrays become lists, and numbers that are not finite become text, as in Stan's format."""

    def plain(value: Any) -> Any:
        if value is None or isinstance(value, str | Mapping):
            return value
        array = np.asarray(dense(value))
        if array.dtype.kind == "f" and not np.isfinite(array).all():
            return np.where(
                np.isfinite(array), array.astype(object), array.astype(str).astype(object)
            ).tolist()
        return array.tolist()

    return json.dumps({name: plain(value) for name, value in variables.items()}, default=str)
