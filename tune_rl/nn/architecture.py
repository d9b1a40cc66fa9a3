"""A network as data. Both back ends build theirs from this, with the same names and weights."""

import math
import zlib
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tune_rl.config.sections import ModelConfig
from tune_rl.errors import ConfigError
from tune_rl.nn.compiled.jit import Floats
from tune_rl.nn.observations import ObservationEncoder, Space

Convolution = tuple[int, int | tuple[int, int], int]  # channels, kernel, stride

_LARGE_IMAGE: list[Convolution] = [(32, 8, 4), (64, 4, 2), (64, 3, 1)]  # Mnih et al. 2015
_SMALL_IMAGE: list[Convolution] = [(16, 3, 1)]  # Young and Tian 2019, for MinAtar


class DenseLayer(NamedTuple):
    name: str
    inputs: int
    outputs: int
    activation: str
    gain: float | None  # of an orthogonal start; `None` is uniform within 1 / sqrt(inputs)

    def initial_weights(self, seed: int) -> tuple[Floats, Floats]:
        """The weight, as [inputs, outputs], and the bias."""
        random = np.random.default_rng([seed, zlib.crc32(self.name.encode())])
        shape = (self.inputs, self.outputs)
        if self.gain is None:
            bound = self.inputs**-0.5
            weight, bias = (random.uniform(-bound, bound, size) for size in (shape, self.outputs))
        else:
            q, r = np.linalg.qr(random.standard_normal((max(shape), min(shape))))
            q *= self.gain * np.sign(np.diag(r))
            weight, bias = q if self.inputs >= self.outputs else q.T, np.zeros(self.outputs)
        return np.ascontiguousarray(weight, np.float32), bias.astype(np.float32)


@dataclass(frozen=True)
class Architecture:
    """`encoder` feeds `head`. `value_head` reads the same features, or those of `value_encoder`.

    An encoder is an optional front (convolutions or a custom model), dense layers, and an
    optional LSTM.
    """

    model: ModelConfig
    observations: ObservationEncoder
    action_space: Space
    outputs: int
    value_outputs: int  # 0 for no value head
    may_separate_value: bool = False
    head_hiddens: tuple[int, ...] = ()
    log_stds: int = 0
    orthogonal: bool = False
    noise: float | None = None  # the starting scale of noise on the heads' weights

    @property
    def channels_first(self) -> bool:
        return self.observations.model_shape[0] < self.observations.model_shape[-1]

    @property
    def image_shape(self) -> tuple[int, int, int] | None:
        """Channels, height and width, if observations can be read as images."""
        shape = self.observations.model_shape
        if len(shape) == 2 and (self.observations.is_pixels or self.model.conv_filters):
            return 1, shape[0], shape[1]
        if len(shape) != 3:
            return None
        first, second, third = shape
        return (first, second, third) if self.channels_first else (third, first, second)

    @property
    def convolutions(self) -> list[Convolution]:
        if self.model.custom_model:
            return []
        if self.model.conv_filters and not self.image_shape:
            raise ConfigError(
                "model.conv_filters: needs images, but observations have shape "
                f"{self.observations.model_shape}."
            )
        if self.model.conv_filters is not None:
            return self.model.conv_filters
        side = min(self.image_shape[1:]) if self.image_shape else 0
        return _LARGE_IMAGE if side >= 36 else _SMALL_IMAGE if side >= 6 else []

    @property
    def separate_value(self) -> bool:
        shared = self.model.vf_share_layers
        if shared is None:
            shared = bool(self.convolutions) or self.observations.is_pixels
        return self.may_separate_value and not shared

    @property
    def state_size(self) -> int:
        """An LSTM's hidden and cell state, for each encoder."""
        encoders = 2 if self.separate_value else 1
        return 2 * encoders * self.model.lstm_cell_size if self.model.use_lstm else 0

    def encoder_layers(self, name: str, inputs: int) -> list[DenseLayer]:
        return self._hidden_layers(f"{name}.dense", inputs, self.model.fcnet_hiddens)

    def head_layers(self, name: str, inputs: int) -> list[DenseLayer]:
        layers = self._hidden_layers(name, inputs, list(self.head_hiddens))
        # A small gain starts a policy near uniform.
        outputs, gain = (self.outputs, 0.01) if name == "head" else (self.value_outputs, 1.0)
        inputs = layers[-1].outputs if layers else inputs
        last = DenseLayer(
            f"{name}.{len(layers)}", inputs, outputs, "linear", gain if self.orthogonal else None
        )
        return [*layers, last]

    def _hidden_layers(self, name: str, inputs: int, widths: list[int]) -> list[DenseLayer]:
        gain = math.sqrt(2) if self.orthogonal else None
        return [
            DenseLayer(f"{name}.{index}", fan_in, width, self.model.fcnet_activation, gain)
            for index, (fan_in, width) in enumerate(zip([inputs, *widths], widths, strict=False))
        ]
