"""The parts of an observation that get convolutions."""

from typing import NamedTuple

from tune_rl.errors import ConfigError
from tune_rl.nn.observations import BoxPart, ObservationEncoder

Convolution = tuple[int, int | tuple[int, int], int]  # channels, kernel, stride

_LARGE_IMAGE: list[Convolution] = [(32, 8, 4), (64, 4, 2), (64, 3, 1)]  # Mnih et al. 2015
_SMALL_IMAGE: list[Convolution] = [(16, 3, 1)]  # Young and Tian 2019, for MinAtar


class Image(NamedTuple):
    part: BoxPart
    chosen: list[Convolution] | None  # `model.conv_filters`

    @property
    def channels_first(self) -> bool:
        return self.part.shape[0] < self.part.shape[-1]

    @property
    def shape(self) -> tuple[int, ...]:
        """Channels, height and width."""
        shape = self.part.shape
        if len(shape) == 2:
            return 1, *shape
        return shape if self.channels_first else (shape[2], *shape[:2])

    @property
    def default_convolutions(self) -> list[Convolution]:
        side = min(self.shape[1:])
        return _LARGE_IMAGE if side >= 36 else _SMALL_IMAGE if side >= 6 else []

    @property
    def convolutions(self) -> list[Convolution]:
        return self.default_convolutions if self.chosen is None else self.chosen

    @property
    def features(self) -> int:
        """How many numbers its convolutions put out."""
        _, height, width = self.shape
        for _, kernel, stride in self.convolutions:
            rows, columns = (kernel, kernel) if isinstance(kernel, int) else kernel
            if rows > height or columns > width:
                raise ConfigError(
                    f"model.conv_filters: a {rows} x {columns} kernel does not fit its "
                    f"{height} x {width} input."
                )
            height, width = (height - rows) // stride + 1, (width - columns) // stride + 1
        return self.convolutions[-1][0] * height * width


def find_images(observations: ObservationEncoder, chosen: list[Convolution] | None) -> list[Image]:
    """Each Box with three axes, or two of pixels. Failing those, `chosen` takes any with two."""
    boxes = observations.boxes
    parts = [box for box in boxes if len(box.shape) == 3 or (len(box.shape) == 2 and box.is_pixels)]
    if chosen and not parts:
        parts = [box for box in boxes if len(box.shape) == 2]
        if not parts:
            raise ConfigError(
                "model.conv_filters: needs images, but observations have shape "
                f"{observations.model_shape}."
            )
    images = [Image(part, chosen) for part in parts]
    return [image for image in images if image.convolutions]
