"""The passes of `mlp.py` with factorised noise on some layers, as `torch.layers.NoisyDense` has it.

`noise` is [layers, capacity], and holds [rows, inputs + outputs] for each layer that has sigmas.
"""

import numpy as np
from scipy.special import ndtri

from tune_rl.arrays import Floats, Integers
from tune_rl.nn.compiled.checks import check_width
from tune_rl.nn.compiled.convolution import Convolutions, convolve
from tune_rl.nn.compiled.jit import kernel
from tune_rl.nn.compiled.mlp import (
    ACTIVATION,
    BIAS,
    BIAS_SIGMA,
    CONVOLUTION,
    INPUTS,
    IS_NORM,
    OUTPUTS,
    SOURCE,
    WEIGHT,
    WEIGHT_SIGMA,
    Mlp,
    activate,
    add_product_of_rows,
    back_through_activation,
    convolution_gradients,
    layer_view,
    sum_rows,
    weight_view,
)
from tune_rl.nn.compiled.norm import back_through_norm, gain_gradients, normalize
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
def add_to(totals: Floats, terms: Floats) -> None:
    for row in range(totals.shape[0]):
        for column in range(totals.shape[1]):
            totals[row, column] += terms[row, column]


@kernel
def add_bias(totals: Floats, bias: Floats) -> None:
    for row in range(totals.shape[0]):
        for column in range(totals.shape[1]):
            totals[row, column] += bias[column]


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
        source, result = layers[layer, SOURCE], layer_view(outputs, layers, layer, rows)
        inputs = obs if source < 0 else layer_view(outputs, layers, source, rows)
        if layers[layer, CONVOLUTION] >= 0:
            convolve(convolutions, layers[layer, CONVOLUTION], params, inputs, result)
            continue
        if layers[layer, IS_NORM]:
            normalize(inputs, params[layers[layer, WEIGHT] :], result)
        else:
            product(inputs, weight_view(params, layers, layer), result)
        add_bias(result, params[layers[layer, BIAS] :])
        if layers[layer, WEIGHT_SIGMA] >= 0:
            own, shift = noise_view(noise, layers, layer, rows), np.empty_like(result)
            product(times_noise(inputs, own, 0), sigma_view(params, layers, layer), shift)
            add_bias(shift, params[layers[layer, BIAS_SIGMA] :])
            add_to(result, times_noise(shift, own, layers[layer, INPUTS]))
        activate(outputs[layer, : result.size], layers[layer, ACTIVATION])


@kernel
def noisy_backward(net: Mlp, obs: Floats, noise: Floats) -> None:
    """Fill `net.grads`, after `noisy_forward` and after the loss has set the heads' deltas."""
    layers, convolutions, params, grads, _, outputs, deltas = net
    rows = len(obs)
    for layer in range(len(layers)):
        if layers[layer, SOURCE] >= 0:
            layer_view(deltas, layers, layers[layer, SOURCE], rows).fill(0)
    for layer in range(len(layers) - 1, -1, -1):
        source, delta = layers[layer, SOURCE], layer_view(deltas, layers, layer, rows)
        inputs = obs if source < 0 else layer_view(outputs, layers, source, rows)
        if layers[layer, CONVOLUTION] >= 0:
            convolution_gradients(net, convolutions, layer, inputs)
            continue
        activation = layers[layer, ACTIVATION]
        back_through_activation(deltas[layer, : delta.size], outputs[layer], activation)
        sum_rows(delta, grads[layers[layer, BIAS] :])
        if layers[layer, IS_NORM]:
            gains = layers[layer, WEIGHT]
            gain_gradients(inputs, delta, grads[gains:])
            back_through_norm(
                inputs, params[gains:], delta, layer_view(deltas, layers, source, rows)
            )
            continue
        product_of_columns(inputs, delta, weight_view(grads, layers, layer))
        if source >= 0:
            source_delta = layer_view(deltas, layers, source, rows)
            add_product_of_rows(delta, weight_view(params, layers, layer), source_delta)
        if layers[layer, WEIGHT_SIGMA] >= 0:
            own = noise_view(noise, layers, layer, rows)
            scaled = times_noise(delta, own, layers[layer, INPUTS])
            sigma_grads = sigma_view(grads, layers, layer)
            product_of_columns(times_noise(inputs, own, 0), scaled, sigma_grads)
            sum_rows(scaled, grads[layers[layer, BIAS_SIGMA] :])
            if source >= 0:
                term = np.empty_like(inputs)
                product_of_rows(scaled, sigma_view(params, layers, layer), term)
                add_to(layer_view(deltas, layers, source, rows), times_noise(term, own, 0))
