"""A network as data. Both back ends build theirs from this, with the same names and weights."""

import functools
import itertools
import math
import zlib
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tune_rl.config.sections import ModelConfig
from tune_rl.nn.images import Convolution, ConvolutionLayer, Image, find_images
from tune_rl.nn.observations import RowLayout, Space


class DenseLayer(NamedTuple):
    name: str  # that of its block, such as "head", and its place there
    source: int  # the layer that feeds it, or -1 for the network's input
    inputs: int
    outputs: int
    activation: str
    gain: float | None  # of an orthogonal start; `None` is uniform within 1 / sqrt(inputs)
    normalized: bool  # layer norm comes before the activation
    first_outputs: NDArray[np.float64] | None = None  # the bias of its last outputs

    def initial_weights(self, seed: int) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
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
        if self.first_outputs is not None:
            bias[self.outputs - len(self.first_outputs) :] = self.first_outputs
        return np.ascontiguousarray(weight, np.float32), bias.astype(np.float32)


@dataclass(frozen=True)
class Architecture:
    """`encoder` feeds `head`. `value_head` reads the same features, or those of `value_encoder`.

    An encoder is an optional front (convolutions or a custom model), dense layers, and an
    optional LSTM.
    """

    model: ModelConfig
    observations: RowLayout
    action_space: Space
    outputs: int
    value_outputs: int  # 0 for no value head
    may_separate_value: bool = False
    head_hiddens: tuple[int, ...] = ()
    log_stds: int = 0
    initial_std: float = 1.0
    orthogonal: bool = False
    first_outputs: NDArray[np.float64] | None = None  # where the last of the head's outputs start
    former_images: bool = False  # see `Image`
    noise: float | None = None  # the starting scale of noise on the heads' weights
    has_target: bool = False
    layer_norm: bool = False  # in every hidden dense layer, even without `model.layer_norm`
    # A critic's heads read an action after the features. Compiled, the encoder has no dense layer.
    action_inputs: int = 0
    # [actions, choices]: the entries of an action mask that must all allow each action.
    mask_entries: NDArray[np.int64] | None = None

    @functools.cached_property
    def images(self) -> list[Image]:
        """Those that get convolutions."""
        model = self.model
        if model.custom_model:
            return []
        return find_images(self.observations, model.conv_filters, self.former_images)

    @property
    def encoders(self) -> list[str]:
        return ["encoder", "value_encoder"] if self.separate_value else ["encoder"]

    def convolutions(self, encoder: str) -> list[list[ConvolutionLayer]]:
        """For each image."""
        front, normalized = f"{encoder}.front", self.model.layer_norm
        if self.observations.is_box:
            return [image.layers(front, normalized) for image in self.images]
        return [
            image.layers(f"{front}.images.{index}", normalized)
            for index, image in enumerate(self.images)
        ]

    @property
    def divisors(self) -> NDArray[np.float32] | None:
        """For each of a row's columns, if any is a pixel that the network scales."""
        observations = self.observations
        parts = observations.boxes if observations.is_pixels else [i.part for i in self.images]
        divisors = np.ones(observations.size, np.float32)
        for part in parts:
            divisors[part.columns] = 255 if part.is_pixels else 1
        return divisors if (divisors != 1).any() else None

    @property
    def default_convolutions(self) -> list[Convolution]:
        return self.images[0].default_convolutions if self.images else []

    @property
    def separate_value(self) -> bool:
        shared = self.model.vf_share_layers
        if shared is None:
            shared = bool(self.images) or self.observations.is_pixels
        return self.may_separate_value and not shared

    @property
    def state_size(self) -> int:
        """An LSTM's hidden and cell state, for each encoder."""
        return 2 * len(self.encoders) * self.model.lstm_cell_size if self.model.use_lstm else 0

    @property
    def encoder_widths(self) -> list[int]:
        """What the front puts out, and then each of the encoder's dense layers."""
        hiddens = self.model.fcnet_hiddens
        if self.model.custom_model:
            return hiddens[-1:]
        gained = sum(image.features - math.prod(image.shape) for image in self.images)
        return [self.observations.size + gained, *hiddens]

    @functools.cached_property
    def layers(self) -> list[DenseLayer]:
        """The table of dense layers, in the order of evaluation."""
        table: list[DenseLayer] = []
        has_norms = self.layer_norm or (self.model.layer_norm and not self.model.custom_model)

        def chain(block: str, source: int, widths: list[int], head_gain: float = 0) -> int:
            for index, sizes in enumerate(itertools.pairwise(widths)):
                activation, gain = str(self.model.fcnet_activation), math.sqrt(2)
                normalized = has_norms
                if head_gain and index == len(widths) - 2:
                    activation, gain, normalized = "linear", head_gain, False
                start = gain if self.orthogonal else None
                name = f"{block}.{index}"
                table.append(DenseLayer(name, source, *sizes, activation, start, normalized))
                source = len(table) - 1
            return source

        encoder = self.encoder_widths
        features = self.model.lstm_cell_size if self.model.use_lstm else encoder[-1]
        head = [features + self.action_inputs, *self.head_hiddens]
        trunk = chain("encoder.dense", -1, encoder)
        chain("head", trunk, [*head, self.outputs], head_gain=0.01)  # a policy starts near uniform
        table[-1] = table[-1]._replace(first_outputs=self.first_outputs)
        if self.separate_value:
            trunk = chain("value_encoder.dense", -1, encoder)
        if self.value_outputs:
            chain("value_head", trunk, [*head, self.value_outputs], head_gain=1.0)
        return table

    def block(self, name: str) -> list[DenseLayer]:
        return [layer for layer in self.layers if layer.name.startswith(f"{name}.")]
