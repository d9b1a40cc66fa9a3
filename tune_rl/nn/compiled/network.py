"""A network on the compiled back end: flat arrays that kernels run and update, without torch."""

import math

import numpy as np

from tune_rl.nn.architecture import Architecture, DenseLayer
from tune_rl.nn.compiled.acting import ILLEGAL
from tune_rl.nn.compiled.jit import Array, Flags, Floats, Integers, kernel
from tune_rl.nn.compiled.mlp import ACTIVATION, ACTIVATIONS, LINEAR, OUTPUTS, Mlp
from tune_rl.nn.network import ALIGNMENT, GROUPS, Layout, Network, aligned

_FLOAT32 = np.dtype(np.float32)
_NO_MASK = np.zeros((0, 0), bool)


def why_not_compiled(architecture: Architecture) -> str | None:
    model = architecture.model
    obstacles = {
        "a custom model": model.custom_model,
        "convolutions": architecture.images,
        "an LSTM": model.use_lstm,
        "uint8 observations": architecture.observations.dtype != np.float32,
        f"the {model.fcnet_activation} activation": model.fcnet_activation not in ACTIVATIONS,
    }
    return next((f"it has no kernels for {name}" for name, met in obstacles.items() if met), None)


def _aligned_zeros(*shape: int) -> Floats:
    spare = np.zeros(math.prod(shape) + ALIGNMENT, np.float32)
    start = -spare.ctypes.data // spare.itemsize % ALIGNMENT
    return spare[start : start + math.prod(shape)].reshape(shape)


def _table(layers: list[DenseLayer], starts: dict[str, int]) -> tuple[Integers, list[int]]:
    """The kernels' table, in which a norm has a row of its own, and each layer's last row."""
    table: list[list[int]] = []
    ends: list[int] = []

    def add(name: str, source: int, inputs: int, outputs: int, is_norm: bool) -> None:
        offsets = starts[f"{name}.weight"], starts[f"{name}.bias"]
        sigmas = (starts.get(f"{name}.{part}_sigma", -1) for part in ("weight", "bias"))
        table.append([source, inputs, outputs, *offsets, LINEAR, is_norm, *sigmas])

    for layer in layers:
        source = -1 if layer.source < 0 else ends[layer.source]
        add(layer.name, source, layer.inputs, layer.outputs, is_norm=False)
        if layer.normalized:
            add(f"{layer.name}.norm", len(table) - 1, layer.outputs, layer.outputs, is_norm=True)
        table[-1][ACTIVATION] = ACTIVATIONS[layer.activation]
        ends.append(len(table) - 1)
    return np.array(table, np.int64), ends


@kernel
def _move_towards(target: Floats, params: Floats, tau: float) -> None:
    for index in range(len(target)):
        target[index] += np.float32(tau) * (params[index] - target[index])


class CompiledNetwork(Network):
    def __init__(self, architecture: Architecture, seed: int) -> None:
        super().__init__(architecture)
        layers = architecture.layers
        weights: dict[str, Floats] = {}
        for layer in layers:
            names = f"{layer.name}.weight", f"{layer.name}.bias"
            weights.update(zip(names, layer.initial_weights(seed), strict=True))
            if architecture.noise and layer.name.startswith(("head.", "value_head.")):
                sigma = architecture.noise * layer.inputs**-0.5
                weights |= {f"{name}_sigma": np.full_like(weights[name], sigma) for name in names}
            if layer.normalized:
                weights[f"{layer.name}.norm.weight"] = np.ones(layer.outputs, np.float32)
                weights[f"{layer.name}.norm.bias"] = np.zeros(layer.outputs, np.float32)
        if architecture.log_stds:
            start = np.log(architecture.initial_std)
            weights["log_std"] = np.full(architecture.log_stds, start, np.float32)
        self.layout = Layout({name: array.shape for name, array in weights.items()})
        table, ends = _table(layers, self.layout.starts)
        self.head = ends[layers.index(architecture.block("head")[-1])]  # the row giving `outputs`
        size = self.layout.size
        params, grads, self.target = (_aligned_zeros(size) for _ in range(3))
        moments, empty = _aligned_zeros(2, size), _aligned_zeros(0, 0)
        self.mlp = Mlp(table, params, grads, moments, empty, empty)
        self._max_rows, self._mask_size = 0, architecture.observations.mask_size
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
        """`inputs` as the [rows, width] that kernels take, without their action mask."""
        if self._mask_size:
            return np.ascontiguousarray(inputs[:, : -self._mask_size], np.float32)
        if inputs.ndim == 2 and inputs.dtype is _FLOAT32:
            return inputs
        return np.ascontiguousarray(inputs, np.float32).reshape(len(inputs), -1)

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
