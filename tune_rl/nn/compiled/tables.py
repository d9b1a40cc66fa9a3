"""An `Architecture` as what kernels read: its weights by name, and its tables of layers."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tune_rl.arrays import Floats, Integers
from tune_rl.nn.architecture import Architecture
from tune_rl.nn.compiled.convolution import Convolutions
from tune_rl.nn.compiled.mlp import ACTIVATION, ACTIVATIONS, DENSE, LINEAR, NORM, OUTPUTS, SWISH
from tune_rl.nn.images import ConvolutionLayer


def initial_weights(architecture: Architecture, seed: int) -> dict[str, Floats]:
    """As the torch back end names and draws them."""
    weights: dict[str, Floats] = {}

    def add_norm(name: str, width: int) -> None:
        weights[f"{name}.weight"] = np.ones(width, np.float32)
        weights[f"{name}.bias"] = np.zeros(width, np.float32)

    for encoder in architecture.encoders:
        for chain in architecture.convolutions(encoder):
            for convolution in chain:
                names = f"{convolution.name}.weight", f"{convolution.name}.bias"
                weights.update(zip(names, convolution.initial_weights(seed), strict=True))
                if convolution.norm_name:
                    add_norm(convolution.norm_name, convolution.filters)
    for layer in architecture.layers:
        names = f"{layer.name}.weight", f"{layer.name}.bias"
        weights.update(zip(names, layer.initial_weights(seed), strict=True))
        if architecture.noise and layer.name.startswith(("head.", "value_head.")):
            sigma = architecture.noise * layer.inputs**-0.5
            weights |= {f"{name}_sigma": np.full_like(weights[name], sigma) for name in names}
        if layer.normalized:
            add_norm(f"{layer.name}.norm", layer.outputs)
    if architecture.log_stds:
        start = np.log(architecture.initial_std)
        weights["log_std"] = np.full(architecture.log_stds, start, np.float32)
    return weights


class Tables:
    """`starts` says where each parameter lies. A norm and a swish have rows of their own."""

    def __init__(self, architecture: Architecture, starts: dict[str, int]) -> None:
        self._architecture, self._starts = architecture, starts
        self._rows: list[list[int]] = []
        self._specs: list[list[int]] = []
        self._uses: list[Integers] = []
        self._use_counts: list[Integers] = []
        self.last_rows: dict[str, int] = {}  # of each dense layer, by its name
        fronts: dict[str, int] = {}
        for layer in architecture.layers:
            if layer.source >= 0:
                source = self.last_rows[architecture.layers[layer.source].name]
            else:
                encoder = architecture.encoders[-1 if layer.name.startswith("value_") else 0]
                if encoder not in fronts:
                    fronts[encoder] = self._add_front(encoder)
                source = fronts[encoder]
            row = self._add_row(layer.name, source, layer.inputs, layer.outputs, DENSE)
            if layer.normalized:
                row = self._add_row(f"{layer.name}.norm", row, layer.outputs, layer.outputs, NORM)
            if layer.activation == "swish":
                row = self._add_row(None, row, layer.outputs, layer.outputs, SWISH)
            else:
                self._rows[row][ACTIVATION] = ACTIVATIONS[layer.activation]
            self.last_rows[layer.name] = row

    @property
    def layers(self) -> Integers:
        return np.array(self._rows, np.int64)

    @property
    def convolutions(self) -> Convolutions | None:
        if not self._specs:
            return None
        first_uses = np.cumsum(np.concatenate([[0], *self._use_counts])).astype(np.uint32)
        uses = np.ascontiguousarray(np.concatenate(self._uses), np.uint32)
        return Convolutions(np.array(self._specs, np.int64), first_uses, uses)

    def _add_row(self, name: str | None, source: int, inputs: int, outputs: int, kind: int) -> int:
        offsets = self._offsets(name)
        sigmas = (self._starts.get(f"{name}.{part}_sigma", -1) for part in ("weight", "bias"))
        self._rows.append([source, inputs, outputs, *offsets, LINEAR, kind, *sigmas, -1])
        return len(self._rows) - 1

    def _offsets(self, name: str | None) -> list[int]:
        return [self._starts[f"{name}.{part}"] if name else -1 for part in ("weight", "bias")]

    def _add_front(self, encoder: str) -> int:
        """Returns the row that gives its features: -1, the input, if it has no convolutions."""
        architecture, source = self._architecture, -1
        width = unconvolved = architecture.observations.size + architecture.action_inputs
        chains = architecture.convolutions(encoder)
        for image, chain in zip(architecture.images, chains, strict=True):
            first_column = image.part.columns.start + width - unconvolved
            entries = image.entries
            for layer in chain:
                outputs = math.prod(layer.output_shape)
                row = [source, width, width - entries.size + outputs, -1, -1, LINEAR, DENSE, -1, -1]
                self._rows.append([*row, len(self._specs)])
                self._add_convolution(layer, first_column, entries)
                source, width = len(self._rows) - 1, row[OUTPUTS]
                entries = np.arange(outputs).reshape(layer.output_shape)
        return source

    def _add_convolution(
        self, layer: ConvolutionLayer, first_column: int, entries: Integers
    ) -> None:
        """`entries` is [channels, height, width]: where each lies among the image's columns."""
        windows = sliding_window_view(entries, layer.kernel, (1, 2))
        windows = windows[:, :: layer.stride, :: layer.stride]
        taps, places = len(entries) * math.prod(layer.kernel), math.prod(layer.output_shape[1:])
        read = windows.transpose(0, 3, 4, 1, 2).ravel()  # the entry for each tap, at each place
        first_entry = sum(map(len, self._use_counts))
        sizes = first_column, entries.size, first_entry, layer.filters, taps, places
        self._specs.append([*sizes, *self._offsets(layer.name), *self._offsets(layer.norm_name)])
        self._uses.append(np.stack(np.divmod(read.argsort(kind="stable"), places), 1))
        self._use_counts.append(np.bincount(read, minlength=entries.size))
