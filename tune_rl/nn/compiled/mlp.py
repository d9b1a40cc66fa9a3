"""The forward and backward pass of a tree of layers, and Adam.

A network is a table with a row for each layer, in the order of evaluation. A layer reads the
network's input or an earlier layer, so one table describes two separate networks as well as a
trunk with two heads. Sizes are data, and these kernels compile once for all networks.
"""

import math
from typing import NamedTuple

import numpy as np

from tune_rl.arrays import Array, Flags, Floats, Integers
from tune_rl.nn.compiled.checks import check_width
from tune_rl.nn.compiled.convolution import Convolutions, back_through_convolution, convolve
from tune_rl.nn.compiled.jit import kernel
from tune_rl.nn.compiled.norm import back_through_norm, gain_gradients, normalize
from tune_rl.nn.compiled.products import product, product_of_columns, product_of_rows

# The table's columns. SOURCE is -1 for the input; WEIGHT and BIAS are offsets in `params`.
# A NORM row is the layer norm of the row before it, and its weights are the gains. A SWISH row is
# that activation of the row before it, since its slope cannot be told from its output alone.
# The sigmas' offsets are -1 in a layer without noise. Only `noisy.py` reads them.
SOURCE, INPUTS, OUTPUTS, WEIGHT, BIAS, ACTIVATION, KIND, WEIGHT_SIGMA, BIAS_SIGMA = range(9)
CONVOLUTION = 9  # the layer's row in the table of convolutions, which has its offsets; or -1
DENSE, NORM, SWISH = range(3)
LINEAR, RELU, TANH, LEAKY_RELU, ELU = range(5)
ACTIVATIONS = {"linear": LINEAR, "relu": RELU, "tanh": TANH, "leaky_relu": LEAKY_RELU, "elu": ELU}
NEGATIVE_SLOPE = 0.1  # of a leaky ReLU

BETA_1, BETA_2 = 0.9, 0.999
SMALLEST_MEAN, SMALLEST_SQUARE = 1e-30, 1e-34
f32 = np.float32


class Mlp(NamedTuple):
    layers: Integers
    convolutions: Convolutions | None
    params: Floats
    grads: Floats
    moments: Floats  # [2, parameters]: Adam's means of the gradient and of its square
    outputs: Floats  # [layers, capacity]: scratch space for what each layer put out
    deltas: Floats  # the same, for the loss's gradient with respect to those outputs


@kernel
def tanh(x: np.float32) -> np.float32:
    """Within 1e-6 of tanh. A ratio of polynomials vectorises, where libm's tanh does not."""
    limit = f32(7.9053111)
    x = limit if x > limit else x
    x = -limit if x < -limit else x
    square = x * x
    numerator = f32(-2.76076847742355e-16) * square + f32(2.00018790482477e-13)
    numerator = numerator * square + f32(-8.60467152213735e-11)
    numerator = numerator * square + f32(5.12229709037114e-08)
    numerator = numerator * square + f32(1.48572235717979e-05)
    numerator = numerator * square + f32(6.37261928875436e-04)
    numerator = numerator * square + f32(4.89352455891786e-03)
    denominator = f32(1.19825839466702e-06) * square + f32(1.18534705686654e-04)
    denominator = denominator * square + f32(2.26843463243900e-03)
    denominator = denominator * square + f32(4.89352518554385e-03)
    return x * numerator / denominator


@kernel
def _leaky_slope(x: np.float32) -> np.float32:
    return f32(NEGATIVE_SLOPE) + f32(1 - NEGATIVE_SLOPE) * f32(x > 0)


@kernel
def _sigmoid(x: np.float32) -> np.float32:
    return f32(0.5) + f32(0.5) * tanh(f32(0.5) * x)


@kernel
def _swish(inputs: Floats, outputs: Floats) -> None:
    for index in range(len(outputs)):
        outputs[index] = inputs[index] * _sigmoid(inputs[index])


@kernel
def _back_through_swish(inputs: Floats, deltas: Floats, input_deltas: Floats) -> None:
    for index in range(len(deltas)):
        x, gate = inputs[index], _sigmoid(inputs[index])
        input_deltas[index] = deltas[index] * gate * (f32(1) + x * (f32(1) - gate))


@kernel
def activate(values: Floats, activation: int) -> None:
    if activation == RELU:
        for index in range(len(values)):
            # A product, since a condition here compiles to masked stores, which are slow.
            values[index] *= f32(values[index] > 0)
    elif activation == LEAKY_RELU:
        for index in range(len(values)):
            values[index] *= _leaky_slope(values[index])
    elif activation == TANH:
        for index in range(len(values)):
            values[index] = tanh(values[index])
    elif activation == ELU:
        for index in range(len(values)):
            positive = values[index] * f32(values[index] > 0)
            half = tanh(f32(0.5) * (values[index] - positive))
            values[index] = positive + f32(2) * half / (f32(1) - half)  # that is exp(x) - 1


@kernel
def back_through_activation(deltas: Floats, outputs: Floats, activation: int) -> None:
    if activation == RELU:
        for index in range(len(deltas)):
            deltas[index] *= f32(outputs[index] > 0)
    elif activation == LEAKY_RELU:
        for index in range(len(deltas)):
            deltas[index] *= _leaky_slope(outputs[index])
    elif activation == TANH:
        for index in range(len(deltas)):
            deltas[index] *= f32(1) - outputs[index] * outputs[index]
    elif activation == ELU:
        for index in range(len(deltas)):
            deltas[index] *= f32(1) + outputs[index] * f32(outputs[index] < 0)


@kernel
def weight_view(flat: Floats, layers: Integers, layer: int) -> Floats:
    """One layer's weights in `params` or `grads`, as [inputs, outputs]."""
    start, inputs, outputs = layers[layer, WEIGHT], layers[layer, INPUTS], layers[layer, OUTPUTS]
    return flat[start : start + inputs * outputs].reshape((inputs, outputs))


@kernel
def layer_view(scratch: Floats, layers: Integers, layer: int, rows: int) -> Floats:
    """One layer's part of `outputs` or `deltas`, as [rows, width]."""
    width = layers[layer, OUTPUTS]
    return scratch[layer][: rows * width].reshape((rows, width))  # type: ignore[no-any-return]


@kernel
def forward(
    layers: Integers,
    convolutions: Convolutions | None,
    params: Floats,
    outputs: Floats,
    obs: Floats,
) -> None:
    """Run the layers on `obs` [rows, inputs]. `layer_view` of `outputs` then has the results."""
    check_width(obs, layers[0, INPUTS])
    for layer in range(len(layers)):
        before_activation(layers, convolutions, params, outputs, obs, layer)
        activate(outputs[layer, : len(obs) * layers[layer, OUTPUTS]], layers[layer, ACTIVATION])


@kernel
def inputs_of(layers: Integers, outputs: Floats, obs: Floats, layer: int) -> Floats:
    source = layers[layer, SOURCE]
    return obs if source < 0 else layer_view(outputs, layers, source, len(obs))


@kernel
def before_activation(
    layers: Integers,
    convolutions: Convolutions | None,
    params: Floats,
    outputs: Floats,
    obs: Floats,
    layer: int,
) -> None:
    """One layer's part of `forward`, all but its ACTIVATION."""
    inputs, kind = inputs_of(layers, outputs, obs, layer), layers[layer, KIND]
    result = layer_view(outputs, layers, layer, len(obs))
    if layers[layer, CONVOLUTION] >= 0:
        convolve(convolutions, layers[layer, CONVOLUTION], params, inputs, result)
        return
    if kind == SWISH:
        _swish(outputs[layers[layer, SOURCE]], outputs[layer, : result.size])
        return
    if kind == NORM:
        normalize(inputs, params[layers[layer, WEIGHT] :], result)
    else:
        product(inputs, weight_view(params, layers, layer), result)
    add_bias(result, params[layers[layer, BIAS] :])


@kernel
def last_outputs(
    layers: Integers,
    convolutions: Convolutions | None,
    params: Floats,
    outputs: Floats,
    obs: Floats,
) -> Floats:
    """`forward`, and then a view of the last layer's outputs, which the next pass overwrites."""
    forward(layers, convolutions, params, outputs, obs)
    return layer_view(outputs, layers, len(layers) - 1, len(obs))


@kernel
def backward(net: Mlp, obs: Floats) -> None:
    """Fill `net.grads`, after `forward` on `obs` and after the loss has set the heads' deltas."""
    backpropagate(net, len(obs))
    for layer in range(len(net.layers) - 1, -1, -1):
        layer_gradients(net, obs, layer)


@kernel
def layer_gradients(net: Mlp, obs: Floats, layer: int) -> None:
    """That layer's part of `net.grads`, once `back_through_layer` has set its deltas."""
    layers, kind = net.layers, net.layers[layer, KIND]
    inputs = inputs_of(layers, net.outputs, obs, layer)
    delta = layer_view(net.deltas, layers, layer, len(obs))
    if layers[layer, CONVOLUTION] >= 0:
        convolution_gradients(net, net.convolutions, layer, inputs)
    elif kind != SWISH:
        if kind == NORM:
            gain_gradients(inputs, delta, net.grads[layers[layer, WEIGHT] :])
        else:
            product_of_columns(inputs, delta, weight_view(net.grads, layers, layer))
        sum_rows(delta, net.grads[layers[layer, BIAS] :])


@kernel
def convolution_gradients(
    net: Mlp, convolutions: Convolutions | None, layer: int, inputs: Floats
) -> None:
    """From that layer's deltas, its part of `net.grads`, and the deltas of its source."""
    if convolutions is None:
        return
    layers, rows, source = net.layers, len(inputs), net.layers[layer, SOURCE]
    back_through_convolution(
        convolutions,
        layers[layer, CONVOLUTION],
        net.params,
        net.grads,
        inputs,
        layer_view(net.outputs, layers, layer, rows),
        layer_view(net.deltas, layers, layer, rows),
        layer_view(net.deltas, layers, max(source, 0), 0 if source < 0 else rows),
    )


@kernel
def input_gradients(net: Mlp, rows: int) -> Floats:
    """For the input of dense layers, as [rows, inputs]. Call it in place of `backward`."""
    layers = net.layers
    backpropagate(net, rows)
    total = np.zeros((rows, layers[0, INPUTS]), np.float32)
    for layer in range(len(layers)):
        if layers[layer, SOURCE] < 0:
            delta = layer_view(net.deltas, layers, layer, rows)
            add_product_of_rows(delta, weight_view(net.params, layers, layer), total)
    return total


@kernel
def backpropagate(net: Mlp, rows: int) -> None:
    """From the heads' deltas, set each dense layer's to the gradient before its activation."""
    has_delta = np.zeros(len(net.layers), np.bool_)
    for layer in range(len(net.layers) - 1, -1, -1):
        back_through_layer(net, rows, layer, has_delta)


@kernel
def back_through_layer(net: Mlp, rows: int, layer: int, has_delta: Flags) -> None:
    """One layer's part of `backpropagate`. `has_delta` marks the sources that have been reached."""
    layers, source, kind = net.layers, net.layers[layer, SOURCE], net.layers[layer, KIND]
    flat = net.deltas[layer, : rows * layers[layer, OUTPUTS]]
    back_through_activation(flat, net.outputs[layer], layers[layer, ACTIVATION])
    if source < 0 or layers[layer, CONVOLUTION] >= 0:
        return
    delta = layer_view(net.deltas, layers, layer, rows)
    source_delta = layer_view(net.deltas, layers, source, rows)
    if kind == SWISH:
        _back_through_swish(net.outputs[source], flat, net.deltas[source])
    elif kind == NORM:
        inputs = layer_view(net.outputs, layers, source, rows)
        back_through_norm(inputs, net.params[layers[layer, WEIGHT] :], delta, source_delta)
    elif has_delta[source]:  # the trunk under two heads
        add_product_of_rows(delta, weight_view(net.params, layers, layer), source_delta)
    else:
        product_of_rows(delta, weight_view(net.params, layers, layer), source_delta)
    has_delta[source] = True


@kernel
def add_bias(totals: Floats, bias: Floats) -> None:
    for row in range(totals.shape[0]):
        for column in range(totals.shape[1]):
            totals[row, column] += bias[column]


@kernel
def add_to(totals: Floats, terms: Floats) -> None:
    for row in range(totals.shape[0]):
        for column in range(totals.shape[1]):
            totals[row, column] += terms[row, column]


@kernel
def sum_rows(values: Floats, sums: Floats) -> None:
    for column in range(values.shape[1]):
        sums[column] = 0
    for row in range(values.shape[0]):
        for column in range(values.shape[1]):
            sums[column] += values[row, column]


@kernel
def add_product_of_rows(left: Floats, right: Floats, totals: Floats) -> None:
    term = np.empty_like(totals)
    product_of_rows(left, right, term)
    add_to(totals, term)


@kernel
def adam_step(net: Mlp, step: int, settings: Array) -> float:
    """Clip the gradient and take Adam's step number `step`. Returns the norm before clipping.

    `settings` is [learning rate, epsilon, largest norm]. A gradient that is not finite changes
    nothing, so that the caller can report it with the weights intact.
    """
    params, grads, means, squares = net.params, net.grads, net.moments[0], net.moments[1]
    squared_norm = f32(0)
    for index in range(len(grads)):
        squared_norm += grads[index] * grads[index]
    norm = math.sqrt(squared_norm)
    if not math.isfinite(norm):
        return norm
    clip = f32(min(1.0, settings[2] / (norm + 1e-6)))
    root_correction = math.sqrt(1 - BETA_2 ** float(step))
    rate = f32(settings[0] * root_correction / (1 - BETA_1 ** float(step)))
    epsilon = f32(settings[1] * root_correction)
    for index in range(len(params)):
        grad = grads[index] * clip
        mean = f32(BETA_1) * means[index] + f32(1 - BETA_1) * grad
        square = f32(BETA_2) * squares[index] + f32(1 - BETA_2) * grad * grad
        # The moments of a dead unit decay into denormals, which are slow to compute with.
        mean = f32(0) if abs(mean) < f32(SMALLEST_MEAN) else mean
        square = f32(0) if square < f32(SMALLEST_SQUARE) else square
        means[index], squares[index] = mean, square
        params[index] -= rate * mean / (np.sqrt(square) + epsilon)
    return norm
