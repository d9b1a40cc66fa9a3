"""The torch layers that networks are made of."""

import functools

import torch
from torch import Tensor, nn

from tune_rl.errors import ConfigError
from tune_rl.nn.architecture import Architecture, DenseLayer
from tune_rl.nn.catalog import find_model
from tune_rl.nn.compiled.mlp import NEGATIVE_SLOPE
from tune_rl.nn.compiled.norm import NORM_EPSILON
from tune_rl.nn.images import ConvolutionLayer, Image

_ACTIVATIONS = {
    "linear": None,
    "relu": torch.relu,
    "leaky_relu": functools.partial(nn.functional.leaky_relu, negative_slope=NEGATIVE_SLOPE),
    "tanh": torch.tanh,
    "elu": nn.functional.elu,
    "swish": nn.functional.silu,
}


class Dense(nn.Module):
    """A linear layer and its activation. The weight is [inputs, outputs], as in the kernels."""

    def __init__(self, layer: DenseLayer, seed: int) -> None:
        super().__init__()
        weight, bias = layer.initial_weights(seed)
        self.weight = nn.Parameter(torch.from_numpy(weight))
        self.bias = nn.Parameter(torch.from_numpy(bias))
        self.norm = nn.LayerNorm(layer.outputs, NORM_EPSILON) if layer.normalized else None
        self.activation = layer.activation

    def linear(self, inputs: Tensor) -> Tensor:
        return torch.addmm(self.bias, inputs, self.weight)

    def forward(self, inputs: Tensor) -> Tensor:
        outputs, activation = self.linear(inputs), _ACTIVATIONS[self.activation]
        if self.norm is not None:
            outputs = self.norm(outputs)
        return activation(outputs) if activation else outputs


class NoisyDense(Dense):
    """Factorised Gaussian noise (Fortunato et al. 2018, arXiv:1706.10295), fresh for each row."""

    def __init__(self, layer: DenseLayer, seed: int, scale: float) -> None:
        super().__init__(layer, seed)
        self.weight_sigma = nn.Parameter(torch.full_like(self.weight, scale * layer.inputs**-0.5))
        self.bias_sigma = nn.Parameter(torch.full_like(self.bias, scale * layer.inputs**-0.5))
        self.noisy = False

    def linear(self, inputs: Tensor) -> Tensor:
        outputs = super().linear(inputs)
        if not self.noisy:
            return outputs
        # Drawn on the CPU, where the policy seeds the generator.
        noise = torch.randn(len(inputs), sum(self.weight.shape)).to(inputs.device)
        noise_in, noise_out = (noise.sign() * noise.abs().sqrt()).split(list(self.weight.shape), 1)
        perturbation = torch.addmm(self.bias_sigma, inputs * noise_in, self.weight_sigma)
        return torch.addcmul(outputs, perturbation, noise_out)


class ImageFront(nn.Module):
    def __init__(self, image: Image, layers: list[ConvolutionLayer], seed: int) -> None:
        super().__init__()
        self.frames_shape = image.part.frames, *image.part.shape
        self.height_axis = image.height_axis + 2  # after those of the batch and the frames
        self.layers, self.norms = nn.ModuleList(), nn.ModuleList()
        for layer in layers:
            module = nn.Conv2d(layer.input_shape[0], layer.filters, layer.kernel, layer.stride)
            weights = map(torch.from_numpy, layer.initial_weights(seed))
            module.weight, module.bias = map(nn.Parameter, weights)
            self.layers.append(module)
            if layer.norm_name:
                self.norms.append(nn.LayerNorm(layer.filters, NORM_EPSILON))

    def forward(self, images: Tensor) -> Tensor:
        images = images.reshape(-1, *self.frames_shape)
        images = images.movedim((self.height_axis, self.height_axis + 1), (-2, -1)).flatten(1, -3)
        for index, layer in enumerate(self.layers):
            images = layer(images)
            if self.norms:
                images = self.norms[index](images.movedim(1, -1)).movedim(-1, 1)
            images = torch.relu(images)
        return images.flatten(1)


class ImagesAndRest(nn.Module):
    """A flattened Dict or Tuple, with each image replaced by what its convolutions put out."""

    def __init__(self, images: list[Image], convolutions: list[ImageFront]) -> None:
        super().__init__()
        self.columns = [image.part.columns for image in images]
        self.images = nn.ModuleList(convolutions)

    def forward(self, obs: Tensor) -> Tensor:
        features, done = [], 0
        for columns, convolutions in zip(self.columns, self.images, strict=True):
            features += [obs[:, done : columns.start], convolutions(obs[:, columns])]
            done = columns.stop
        return torch.cat([*features, obs[:, done:]], 1)


def build_front(architecture: Architecture, encoder: str, seed: int) -> nn.Module:
    if architecture.model.custom_model:
        return _build_custom_model(architecture)
    images = architecture.images
    if not images:
        return nn.Flatten()
    chains = zip(images, architecture.convolutions(encoder), strict=True)
    modules = [ImageFront(image, layers, seed) for image, layers in chains]
    return modules[0] if architecture.observations.is_box else ImagesAndRest(images, modules)


def _build_custom_model(architecture: Architecture) -> nn.Module:
    """The user's model, tried on a batch of two."""
    model, shape = architecture.model, architecture.observations.model_shape
    assert model.custom_model
    model_class = find_model(model.custom_model)
    where = f"model.custom_model: {model_class.__name__}"
    if not issubclass(model_class, nn.Module):
        raise ConfigError(f"{where} is not a torch.nn.Module.")
    if not model.fcnet_hiddens:
        raise ConfigError(f"{where} takes its num_outputs from fcnet_hiddens, which is empty.")
    width = model.fcnet_hiddens[-1]
    spaces = architecture.observations.model_space, architecture.action_space
    try:
        module: nn.Module = model_class(*spaces, width, **model.custom_model_config)
    except TypeError as error:
        raise ConfigError(
            f"{where} must take (observation_space, action_space, num_outputs, "
            f"**custom_model_config): {error}"
        ) from error
    try:
        with torch.no_grad():
            output = module.eval()(torch.zeros(2, *shape))
    except (RuntimeError, TypeError, ValueError) as error:
        raise ConfigError(f"{where} fails on inputs of shape {(2, *shape)}: {error}") from error
    got = tuple(output.shape) if isinstance(output, Tensor) else f"a {type(output).__name__}"
    if got != (2, width):
        raise ConfigError(
            f"{where} returned {got} for inputs of shape {(2, *shape)}, but must return "
            f"(batch, num_outputs), here {(2, width)}."
        )
    return module
