"""A network on the compiled back end: flat arrays that kernels run and update, without torch."""

import math

import numpy as np

from tune_rl.arrays import Array, Flags, Floats
from tune_rl.nn.architecture import Architecture
from tune_rl.nn.compiled.acting import ILLEGAL
from tune_rl.nn.compiled.jit import kernel
from tune_rl.nn.compiled.mlp import OUTPUTS, Mlp
from tune_rl.nn.compiled.tables import Tables, initial_weights
from tune_rl.nn.network import ALIGNMENT, GROUPS, Layout, Network, aligned

_FLOAT32 = np.dtype(np.float32)
_NO_MASK = np.zeros((0, 0), bool)
_MOST_PATCH_ENTRIES = 40_000  # for one observation. See benchmarks/convolutions.py.


def why_not_compiled(architecture: Architecture) -> str | None:
    model = architecture.model
    obstacles = {"a custom model": model.custom_model, "an LSTM": model.use_lstm}
    return next((f"it has no kernels for {name}" for name, met in obstacles.items() if met), None)


def is_slower_compiled(architecture: Architecture) -> bool:
    layers = [layer for chain in architecture.convolutions("encoder") for layer in chain]
    return sum(layer.patch_entries for layer in layers) > _MOST_PATCH_ENTRIES


def _aligned_zeros(*shape: int) -> Floats:
    spare = np.zeros(math.prod(shape) + ALIGNMENT, np.float32)
    start = -spare.ctypes.data // spare.itemsize % ALIGNMENT
    return spare[start : start + math.prod(shape)].reshape(shape)


@kernel
def _move_towards(target: Floats, params: Floats, tau: float) -> None:
    for index in range(len(target)):
        target[index] += np.float32(tau) * (params[index] - target[index])


class CompiledNetwork(Network):
    def __init__(self, architecture: Architecture, seed: int) -> None:
        super().__init__(architecture)
        weights = initial_weights(architecture, seed)
        self.layout = Layout({name: array.shape for name, array in weights.items()})
        tables = Tables(architecture, self.layout.starts)
        self.head = tables.last_rows[architecture.block("head")[-1].name]  # which gives `outputs`
        size = self.layout.size
        params, grads, self.target = (_aligned_zeros(size) for _ in range(3))
        moments, empty = _aligned_zeros(2, size), _aligned_zeros(0, 0)
        self.mlp = Mlp(tables.layers, tables.convolutions, params, grads, moments, empty, empty)
        self._max_rows, self._mask_size = 0, architecture.observations.mask_size
        self._divisors = architecture.divisors
        flats = zip(GROUPS, (params, *moments, self.target), strict=True)
        self._views = {group: self.layout.views(flat) for group, flat in flats}
        for name, view in self._views["weights"].items():
            view[...] = weights[name]
        self.update_target()

    def reserve(self, rows: int) -> None:
        """Give `mlp` scratch space for that many rows."""
        if rows > self._max_rows:
            layers = self.mlp.layers
            shape = len(layers), aligned(rows * layers[:, OUTPUTS].max())
            outputs, deltas = _aligned_zeros(*shape), _aligned_zeros(*shape)
            self.mlp, self._max_rows = self.mlp._replace(outputs=outputs, deltas=deltas), rows

    def prepare(self, inputs: Array) -> Floats:
        """`features`, with room for them. Read `mlp` after it, not before."""
        if len(inputs) > self._max_rows:
            self.reserve(len(inputs))
        return self.features(inputs)

    def features(self, inputs: Array) -> Floats:
        """`inputs` as the [rows, width] that kernels take, scaled, and without their mask."""
        if self._mask_size:
            inputs = np.ascontiguousarray(inputs[:, : -self._mask_size], np.float32)
        elif inputs.ndim != 2 or inputs.dtype is not _FLOAT32:
            inputs = np.ascontiguousarray(inputs, np.float32).reshape(len(inputs), -1)
        return inputs if self._divisors is None else np.divide(inputs, self._divisors)

    def illegal(self, inputs: Array) -> Flags:
        """[rows, outputs], as `Model.mask_illegal` finds it. With no mask it has no rows."""
        if not self._mask_size:
            return _NO_MASK
        illegal, entries = inputs[:, -self._mask_size :] == 0, self.architecture.mask_entries
        return np.ascontiguousarray(illegal if entries is None else illegal[:, entries].any(2))

    def mask_illegal(self, scores: Floats, inputs: Array) -> Floats:
        if self._mask_size:
            scores[self.illegal(inputs)] = ILLEGAL
        return scores

    def update_target(self, tau: float = 1.0) -> None:
        params = self.mlp.params
        if tau == 1:
            self.target[:] = params
        else:
            _move_towards(self.target, params, tau)

    def views(self, group: str) -> dict[str, Floats]:
        return self._views[group]

    def copy_out(self, view: Array) -> Array:
        return view.copy()

    def copy_in(self, view: Array, array: Array) -> None:
        view[...] = array
