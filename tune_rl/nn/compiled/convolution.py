"""Convolutions, each with an optional layer norm and a ReLU, forward and backward.

A convolution takes whole rows, [rows, inputs]. It replaces one image's columns by its own planes,
and passes the other columns on. So a Dict's images, and a critic's action, need no other layer.

A few images at a time are spread into `patches`, [taps, images * places]. A tap is one weight of a
filter, and a place is one position of it. The weights times that matrix are the planes, in torch's
order. Only entries other than zero are spread, which in a grid of flags are few.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tune_rl.arrays import Floats, Integers
from tune_rl.nn.compiled.jit import kernel
from tune_rl.nn.compiled.norm import NORM_EPSILON
from tune_rl.nn.compiled.products import product, product_of_columns

# The table's columns. An image has ENTRIES columns from FIRST_COLUMN on. FIRST_ENTRY counts those
# of the convolutions before it. The last four are offsets in `params`; without a norm, GAIN is -1.
FIRST_COLUMN, ENTRIES, FIRST_ENTRY, FILTERS, TAPS, PLACES, WEIGHT, BIAS, GAIN, SHIFT = range(10)

_BLOCK_WIDTH = 480  # places at a time. A power of two would crowd a few lines of the CPU's cache.
f32 = np.float32


class Convolutions(NamedTuple):
    table: Integers
    first_uses: NDArray[np.uint32]  # where each entry's rows in `uses` start, and then their end
    uses: NDArray[np.uint32]  # [uses, 2]: the tap and the place at which an entry is read


@kernel
def _patches(convolutions: Convolutions, spec: Integers, inputs: Floats) -> Floats:
    uses, first_uses = convolutions.uses, convolutions.first_uses[spec[FIRST_ENTRY] :]
    patches = np.zeros((spec[TAPS], len(inputs) * spec[PLACES]), np.float32)
    for row in range(len(inputs)):
        image, first_place = inputs[row, spec[FIRST_COLUMN] :], np.uint64(row * spec[PLACES])
        for entry in range(spec[ENTRIES]):
            value = image[entry]
            if value != 0:
                for use in range(first_uses[entry], first_uses[entry + 1]):
                    patches[uses[use, 0], first_place + uses[use, 1]] = value
    return patches


@kernel
def _filters(flat: Floats, spec: Integers) -> Floats:
    """In `params` or `grads`, as [filters, taps]."""
    start, shape = spec[WEIGHT], (spec[FILTERS], spec[TAPS])
    return flat[start : start + spec[FILTERS] * spec[TAPS]].reshape(shape)


@kernel
def _planes(params: Floats, spec: Integers, patches: Floats) -> tuple[Floats, Floats]:
    """[filters, places], before the gains and the ReLU; and what a norm scaled each place by."""
    filters, width = spec[FILTERS], patches.shape[1]
    planes, scales = np.empty((filters, width), np.float32), np.zeros(width, np.float32)
    product(_filters(params, spec), patches, planes)
    means = np.zeros(width, np.float32)
    for plane in range(filters):
        bias = params[spec[BIAS] + plane]
        for place in range(width):
            planes[plane, place] += bias
            means[place] += planes[plane, place] / f32(filters)
    if spec[GAIN] < 0:
        return planes, scales
    for plane in range(filters):
        for place in range(width):
            planes[plane, place] -= means[place]
            scales[place] += planes[plane, place] * planes[plane, place]
    for place in range(width):
        scales[place] = f32(1) / np.sqrt(scales[place] / f32(filters) + f32(NORM_EPSILON))
    for plane in range(filters):
        for place in range(width):
            planes[plane, place] *= scales[place]
    return planes, scales


@kernel
def _pass_on(source: Floats, target: Floats, before: int, after: int) -> None:
    """Copies that many of each row's first and last columns."""
    for row in range(len(source)):
        for column in range(before):
            target[row, column] = source[row, column]
        for column in range(-after, 0):
            target[row, column] = source[row, column]


@kernel
def convolve(
    convolutions: Convolutions | None, index: int, params: Floats, inputs: Floats, outputs: Floats
) -> None:
    """Runs the convolution in that row of the table."""
    if convolutions is None:  # numba then drops the rest, so a network without any compiles sooner
        return
    spec = convolutions.table[index]
    first, places = spec[FIRST_COLUMN], spec[PLACES]
    _pass_on(inputs, outputs, first, inputs.shape[1] - first - spec[ENTRIES])
    block = max(_BLOCK_WIDTH // places, 1)
    for start in range(0, len(inputs), block):
        images = inputs[start : start + block]
        planes, _ = _planes(params, spec, _patches(convolutions, spec, images))
        for plane in range(len(planes)):
            gain, shift = f32(1), f32(0)
            if spec[GAIN] >= 0:
                gain, shift = params[spec[GAIN] + plane], params[spec[SHIFT] + plane]
            for row in range(len(images)):
                place, column = np.uint64(row * places), np.uint64(first + plane * places)
                for step in range(np.uint64(places)):
                    value = planes[plane, place + step] * gain + shift
                    outputs[start + row, column + step] = value * f32(value > 0)


@kernel
def back_through_convolution(
    convolutions: Convolutions,
    index: int,
    params: Floats,
    grads: Floats,
    inputs: Floats,
    outputs: Floats,
    deltas: Floats,
    input_deltas: Floats,
) -> None:
    """From the gradient for its outputs, fills its part of `grads`.

    It fills `input_deltas` too, unless that has no rows.
    """
    spec = convolutions.table[index]
    filters, first, is_normalized = spec[FILTERS], spec[FIRST_COLUMN], spec[GAIN] >= 0
    filter_grads, bias_grads = _filters(grads, spec), grads[spec[BIAS] : spec[BIAS] + filters]
    filter_grads.fill(0)
    bias_grads.fill(0)
    if is_normalized:
        grads[spec[GAIN] : spec[GAIN] + filters].fill(0)
        grads[spec[SHIFT] : spec[SHIFT] + filters].fill(0)
    if len(input_deltas):
        _pass_on(deltas, input_deltas, first, inputs.shape[1] - first - spec[ENTRIES])
    block = max(_BLOCK_WIDTH // spec[PLACES], 1)
    for start in range(0, len(inputs), block):
        end = start + block
        patches = _patches(convolutions, spec, inputs[start:end])
        plane_deltas = _back_through_relu(spec, outputs[start:end], deltas[start:end])
        if is_normalized:
            _back_through_norm(params, grads, spec, patches, plane_deltas)
        term = np.dot(plane_deltas, patches.T)
        for plane in range(filters):
            for tap in range(spec[TAPS]):
                filter_grads[plane, tap] += term[plane, tap]
            total = f32(0)
            for place in range(plane_deltas.shape[1]):
                total += plane_deltas[plane, place]
            bias_grads[plane] += total
        if len(input_deltas):
            product_of_columns(_filters(params, spec), plane_deltas, patches)
            _sum_uses(convolutions, spec, patches, input_deltas[start:end])


@kernel
def _back_through_relu(spec: Integers, outputs: Floats, deltas: Floats) -> Floats:
    """The gradient before the ReLU, as [filters, images * places]."""
    first, places = spec[FIRST_COLUMN], spec[PLACES]
    result = np.empty((spec[FILTERS], len(outputs) * places), np.float32)
    for row in range(len(outputs)):
        for plane in range(len(result)):
            place, column = np.uint64(row * places), np.uint64(first + plane * places)
            for step in range(np.uint64(places)):
                is_active = outputs[row, column + step] > 0
                result[plane, place + step] = deltas[row, column + step] * f32(is_active)
    return result


@kernel
def _back_through_norm(
    params: Floats, grads: Floats, spec: Integers, patches: Floats, deltas: Floats
) -> None:
    """Changes `deltas` in place, and adds to the norm's own gradients."""
    planes, scales = _planes(params, spec, patches)
    filters, width = planes.shape
    means, projections = np.zeros(width, np.float32), np.zeros(width, np.float32)
    for plane in range(filters):
        gain, gain_grad, shift_grad = params[spec[GAIN] + plane], f32(0), f32(0)
        for place in range(width):
            gain_grad += deltas[plane, place] * planes[plane, place]
            shift_grad += deltas[plane, place]
        grads[spec[GAIN] + plane] += gain_grad
        grads[spec[SHIFT] + plane] += shift_grad
        for place in range(width):
            deltas[plane, place] *= gain
            means[place] += deltas[plane, place] / f32(filters)
            projections[place] += deltas[plane, place] * planes[plane, place] / f32(filters)
    for plane in range(filters):
        for place in range(width):
            centred = deltas[plane, place] - means[place]
            along_output = planes[plane, place] * projections[place]
            deltas[plane, place] = scales[place] * (centred - along_output)


@kernel
def _sum_uses(convolutions: Convolutions, spec: Integers, patches: Floats, totals: Floats) -> None:
    """The reverse of `_patches`: each entry gets the sum over all that read it."""
    uses, first_uses = convolutions.uses, convolutions.first_uses[spec[FIRST_ENTRY] :]
    for row in range(len(totals)):
        image, first_place = totals[row, spec[FIRST_COLUMN] :], np.uint64(row * spec[PLACES])
        for entry in range(spec[ENTRIES]):
            total = f32(0)
            for use in range(first_uses[entry], first_uses[entry + 1]):
                total += patches[uses[use, 0], first_place + uses[use, 1]]
            image[entry] = total
