"""The parts of an observation that get convolutions."""

import math
import zlib
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tune_rl.errors import ConfigError
from tune_rl.nn.observations import BoxPart, RowLayout

Convolution = tuple[int, int | tuple[int, int], int]  # channels, kernel, stride

_LARGE_IMAGE: list[Convolution] = [(32, 8, 4), (64, 4, 2), (64, 3, 1)]  # Mnih et al. 2015
_SMALL_IMAGE: list[Convolution] = [(16, 3, 1)]  # Young and Tian 2019, for MinAtar
_FEW_CHANNELS = 4  # as for colour or time


class ConvolutionLayer(NamedTuple):
    """A convolution, a layer norm over its filters if it has a `norm_name`, and a ReLU."""

    name: str
    norm_name: str | None
    input_shape: tuple[int, ...]  # channels, height and width
    filters: int
    kernel: tuple[int, int]
    stride: int

    @property
    def output_shape(self) -> tuple[int, ...]:
        (_, height, width), (rows, columns) = self.input_shape, self.kernel
        if rows > height or columns > width:
            raise ConfigError(
                f"model.conv_filters: a {rows} x {columns} kernel does not fit its "
                f"{height} x {width} input."
            )
        return (
            self.filters,
            (height - rows) // self.stride + 1,
            (width - columns) // self.stride + 1,
        )

    @property
    def patch_entries(self) -> int:
        """How many numbers one filter reads in one image."""
        return self.input_shape[0] * math.prod(self.kernel) * math.prod(self.output_shape[1:])

    def initial_weights(self, seed: int) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """The weight, as [filters, channels, rows, columns], and the bias."""
        random = np.random.default_rng([seed, zlib.crc32(self.name.encode())])
        shape = self.filters, self.input_shape[0], *self.kernel
        bound = math.prod(shape[1:]) ** -0.5
        weight, bias = (random.uniform(-bound, bound, size) for size in (shape, self.filters))
        return weight.astype(np.float32), bias.astype(np.float32)


class Image(NamedTuple):
    """`is_former` is for checkpoints in which the shorter of a Box's two ends is its channels."""

    part: BoxPart
    chosen: list[Convolution] | None  # `model.conv_filters`
    is_former: bool = False

    @property
    def height_axis(self) -> int:
        """The width follows it. All other axes, such as colour and time, become channels."""
        shape = self.part.shape
        if len(shape) == 3:
            first_is_shorter = shape[0] < shape[-1]
            is_square = shape[0] == shape[1] if first_is_shorter else shape[1] == shape[2]
            if self.is_former or (min(shape[0], shape[-1]) <= _FEW_CHANNELS and not is_square):
                return int(first_is_shorter)

        def likeness(axis: int) -> tuple[float, ...]:
            """Of two neighbours: first whether both are long, and then how nearly square."""
            shorter, longer = sorted(shape[axis : axis + 2])
            return shorter > _FEW_CHANNELS, shorter / longer, shorter

        return max(range(len(shape) - 1), key=likeness)

    @property
    def shape(self) -> tuple[int, ...]:
        """Channels, height and width."""
        height, width = self.part.shape[self.height_axis : self.height_axis + 2]
        return self.part.frames * math.prod(self.part.shape) // (height * width), height, width

    @property
    def entries(self) -> NDArray[np.int64]:
        """In that shape, where each number lies among the image's columns."""
        places = np.arange(math.prod(self.shape)).reshape(self.part.frames, *self.part.shape)
        axes = self.height_axis + 1, self.height_axis + 2
        return np.moveaxis(places, axes, (-2, -1)).reshape(self.shape)

    @property
    def default_convolutions(self) -> list[Convolution]:
        side = min(self.shape[1:])
        if side >= 36:
            return _LARGE_IMAGE
        return _SMALL_IMAGE if side >= 6 else []

    @property
    def is_small(self) -> bool:
        return self.default_convolutions == _SMALL_IMAGE

    @property
    def convolutions(self) -> list[Convolution]:
        return self.default_convolutions if self.chosen is None else self.chosen

    def layers(self, name: str = "", normalized: bool = False) -> list[ConvolutionLayer]:
        chain, shape = [], self.shape
        for index, (filters, kernel, stride) in enumerate(self.convolutions):
            names = f"{name}.layers.{index}", f"{name}.norms.{index}" if normalized else None
            sides = (kernel, kernel) if isinstance(kernel, int) else kernel
            chain.append(ConvolutionLayer(*names, shape, filters, sides, stride))
            shape = chain[-1].output_shape
        return chain

    @property
    def features(self) -> int:
        """How many numbers its convolutions put out."""
        return math.prod(self.layers()[-1].output_shape)


def find_images(
    observations: RowLayout, chosen: list[Convolution] | None, is_former: bool = False
) -> list[Image]:
    """Each Box with three or four axes, or two of pixels. Failing those, `chosen` takes two."""
    boxes, axes = observations.boxes, (3,) if is_former else (3, 4)
    parts = [b for b in boxes if len(b.shape) in axes or (len(b.shape) == 2 and b.is_pixels)]
    if chosen and not parts:
        parts = [box for box in boxes if len(box.shape) == 2]
        if not parts:
            raise ConfigError(
                "model.conv_filters: needs images, but observations have shape "
                f"{observations.model_shape}."
            )
    images = [Image(part, chosen, is_former) for part in parts]
    return [image for image in images if image.convolutions]
