"""The passes of `mlp.py` with factorised noise on some layers, as `torch.layers.NoisyDense` has it.

`noise` is [layers, capacity], and holds [rows, inputs + outputs] for each layer that has sigmas.
"""

import numpy as np
from scipy.special import ndtri

from tune_rl.arrays import Floats, Integers
from tune_rl.nn.compiled.checks import check_width
from tune_rl.nn.compiled.convolution import Convolutions
from tune_rl.nn.compiled.jit import kernel
from tune_rl.nn.compiled.mlp import (
    ACTIVATION,
    BIAS_SIGMA,
    INPUTS,
    OUTPUTS,
    SOURCE,
    WEIGHT_SIGMA,
    Mlp,
    activate,
    add_bias,
    add_to,
    back_through_layer,
    before_activation,
    inputs_of,
    layer_gradients,
    layer_view,
    sum_rows,
)
from tune_rl.nn.compiled.products import product, product_of_columns, product_of_rows
from tune_rl.nn.compiled.random import Rng, uniform

# An update needs tens of thousands of signed roots of normals. Drawing each would cost more than
# all its arithmetic, so they come from a table of quantiles, four for each random number.
_BITS = 12
_QUANTILES = ndtri((np.arange(2**_BITS) + 0.5) / 2**_BITS)
_ROOTS = (np.sign(_QUANTILES) * np.sqrt(np.abs(_QUANTILES))).astype(np.float32)


@kernel
def draw_noise(layers: Integers, rows: int, rng: Rng) -> Floats:
    widest = 0
    for layer in range(len(layers)):
        if layers[layer, WEIGHT_SIGMA] >= 0:
            widest = max(widest, layers[layer, INPUTS] + layers[layer, OUTPUTS])
    noise = np.empty((len(layers), rows * widest + 3), np.float32)
    for layer in range(len(layers)):
        if layers[layer, WEIGHT_SIGMA] >= 0:
            for start in range(0, rows * (layers[layer, INPUTS] + layers[layer, OUTPUTS]), 4):
                bits = int(uniform(rng) * (1 << 4 * _BITS))
                for index in range(4):
                    noise[layer, start + index] = _ROOTS[bits >> index * _BITS & (1 << _BITS) - 1]
    return noise


@kernel
def noise_view(noise: Floats, layers: Integers, layer: int, rows: int) -> Floats:
    width = layers[layer, INPUTS] + layers[layer, OUTPUTS]
    return noise[layer][: rows * width].reshape((rows, width))  # type: ignore[no-any-return]


@kernel
def sigma_view(flat: Floats, layers: Integers, layer: int) -> Floats:
    inputs, outputs = layers[layer, INPUTS], layers[layer, OUTPUTS]
    start = layers[layer, WEIGHT_SIGMA]
    return flat[start : start + inputs * outputs].reshape((inputs, outputs))


@kernel
def times_noise(values: Floats, noise: Floats, first: int) -> Floats:
    """By the noise's columns from `first` on."""
    result = np.empty_like(values)
    for row in range(values.shape[0]):
        own = noise[row, first:]
        for column in range(values.shape[1]):
            result[row, column] = values[row, column] * own[column]
    return result


@kernel
def noisy_forward(
    layers: Integers,
    convolutions: Convolutions | None,
    params: Floats,
    outputs: Floats,
    obs: Floats,
    noise: Floats,
) -> None:
    check_width(obs, layers[0, INPUTS])
    rows = len(obs)
    for layer in range(len(layers)):
        before_activation(layers, convolutions, params, outputs, obs, layer)
        result = layer_view(outputs, layers, layer, rows)
        if layers[layer, WEIGHT_SIGMA] >= 0:
            own, shift = noise_view(noise, layers, layer, rows), np.empty_like(result)
            inputs = times_noise(inputs_of(layers, outputs, obs, layer), own, 0)
            product(inputs, sigma_view(params, layers, layer), shift)
            add_bias(shift, params[layers[layer, BIAS_SIGMA] :])
            add_to(result, times_noise(shift, own, layers[layer, INPUTS]))
        activate(outputs[layer, : result.size], layers[layer, ACTIVATION])


@kernel
def noisy_backward(net: Mlp, obs: Floats, noise: Floats) -> None:
    """Fill `net.grads`, after `noisy_forward` and after the loss has set the heads' deltas."""
    layers, _, params, grads, _, outputs, deltas = net
    rows, has_delta = len(obs), np.zeros(len(layers), np.bool_)
    for layer in range(len(layers) - 1, -1, -1):
        back_through_layer(net, rows, layer, has_delta)
        layer_gradients(net, obs, layer)
        if layers[layer, WEIGHT_SIGMA] < 0:
            continue
        inputs, own = inputs_of(layers, outputs, obs, layer), noise_view(noise, layers, layer, rows)
        scaled = times_noise(layer_view(deltas, layers, layer, rows), own, layers[layer, INPUTS])
        product_of_columns(times_noise(inputs, own, 0), scaled, sigma_view(grads, layers, layer))
        sum_rows(scaled, grads[layers[layer, BIAS_SIGMA] :])
        source = layers[layer, SOURCE]
        if source >= 0:
            term = np.empty_like(inputs)
            product_of_rows(scaled, sigma_view(params, layers, layer), term)
            add_to(layer_view(deltas, layers, source, rows), times_noise(term, own, 0))
