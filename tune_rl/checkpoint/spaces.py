"""Gymnasium's spaces, as a manifest holds them."""

from typing import Any

import numpy as np
from gymnasium import spaces

from tune_rl.arrays import Array
from tune_rl.errors import ConfigError
from tune_rl.nn.observations import Space


def space_to_json(space: Space) -> dict[str, Any]:
    match space:
        case spaces.Box():
            bounds = {"low": _bound_to_json(space.low), "high": _bound_to_json(space.high)}
            return {"type": "Box", "shape": list(space.shape), "dtype": str(space.dtype), **bounds}
        case spaces.Discrete():
            return {"type": "Discrete", "n": int(space.n), "start": int(space.start)}
        case spaces.MultiDiscrete():
            nvec, start = space.nvec.tolist(), space.start.tolist()
            return {"type": "MultiDiscrete", "nvec": nvec, "start": start} | _own_dtype(space)
        case spaces.MultiBinary():
            return {"type": "MultiBinary", "n": np.asarray(space.n).tolist()}
        case spaces.Tuple():
            return {"type": "Tuple", "spaces": [space_to_json(part) for part in space]}
        case spaces.Dict():
            # Pairs, because the order of the keys is the order of the model's inputs.
            pairs = [[key, space_to_json(part)] for key, part in space.items()]
            return {"type": "Dict", "spaces": pairs}
    raise ConfigError(f"env: the space {space!r} is not supported.")


def _own_dtype(space: Space) -> dict[str, str]:
    return {} if space.dtype == np.int64 else {"dtype": str(space.dtype)}


def _bound_to_json(bound: Array) -> list[str]:
    """As text, since JSON has no infinity; one entry if all are equal, as in images."""
    flat = bound.ravel()
    return [str(float(value)) for value in (flat[:1] if (flat == flat[0]).all() else flat)]


def _bound_from_json(texts: list[str], dtype: np.dtype[Any]) -> Array:
    values = [float(text) for text in texts]
    if dtype.kind not in "iu":
        return np.array(values, dtype)
    limits = np.iinfo(dtype)  # which stand for infinity, and as floats may round beyond themselves
    return np.array([int(min(max(value, limits.min), limits.max)) for value in values], dtype)


def space_from_json(data: dict[str, Any]) -> Space:
    match data["type"]:
        case "Box":
            low, high = (
                np.resize(_bound_from_json(data[bound], np.dtype(data["dtype"])), data["shape"])
                for bound in ("low", "high")
            )
            return spaces.Box(low, high, tuple(data["shape"]), np.dtype(data["dtype"]).type)
        case "Discrete":
            return spaces.Discrete(data["n"], start=data["start"])
        case "MultiDiscrete":
            return spaces.MultiDiscrete(
                data["nvec"], data.get("dtype", "int64"), start=data["start"]
            )
        case "MultiBinary":
            return spaces.MultiBinary(data["n"])
        case "Tuple":
            return spaces.Tuple(map(space_from_json, data["spaces"]))
        case "Dict":
            return spaces.Dict([(key, space_from_json(part)) for key, part in data["spaces"]])
    raise ValueError(f"unknown space type {data['type']!r}")
