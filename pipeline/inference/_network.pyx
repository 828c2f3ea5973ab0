"""The surrogate's neural network, whose two hidden layers give residuals r and so -|r|^2 / 2.

Each point has a row of numbers: [inner | 1 | inputs | outer | residuals]. A layer reads one run of
columns and adds to another. The first reads [1 | inputs], the second [inner | 1], and the third
[1 | inputs | outer]. Each layer's outputs must number a multiple of 16.

On matrices this small, NumPy and BLAS take twice as long.
"""

import numpy as np

from libc.string cimport memcpy

include "../../rt_core/kernels/lanes.pxi"

cdef enum:
    LAYERS = 3
    BLOCK = 8  # rows of a product that are held in registers at once

cdef struct Matrix:
    float* first
    Py_ssize_t down, across  # strides

cdef struct Layer:
    float* weights  # [input, output]
    int inputs, outputs
    int reads, writes  # the first column of each


cdef inline int in_blocks(int rows) noexcept nogil:
    return (rows + BLOCK - 1) // BLOCK * BLOCK


cdef void add_product(
    Matrix out, Matrix left, Matrix right, int rows, int shared, int columns
) noexcept nogil:
    """out += left @ right, rounded up to whole blocks of rows and whole vectors of columns."""
    cdef lanes[BLOCK] sums
    cdef lanes factor
    cdef Py_ssize_t row, column, i, k
    for row from 0 <= row < rows by BLOCK:
        for column from 0 <= column < columns by WIDTH:
            for i in range(BLOCK):
                sums[i] = at(out.first, (row + i) * out.down + column)[0]
            for k in range(shared):
                factor = at(right.first, k * right.down + column)[0]
                for i in range(BLOCK):
                    sums[i] += factor * left.first[(row + i) * left.down + k * left.across]
            for i in range(BLOCK):
                at(out.first, (row + i) * out.down + column)[0] = sums[i]


cdef inline void squareplus(lanes* unit, lanes* slope) noexcept nogil:
    """A smooth ramp through zero."""
    cdef lanes root = vsqrt(unit[0] * unit[0] + 1.0)
    cdef lanes ramp = (unit[0] + root) * 0.5
    unit[0] = ramp - 0.5
    slope[0] = ramp / root


@cython.final
cdef class Pass:
    """The network at some points. `levels` holds -|r|^2 / 2 at each."""

    cdef readonly object levels
    cdef Scratch scratch
    cdef tuple matrices
    cdef Layer[LAYERS] layers
    cdef int count, stride
    cdef float* units  # [point, column]
    cdef float* ramps  # the slope of each hidden unit

    def __init__(self, first, second, third, const float[:, ::1] inputs):
        cdef float[:, ::1] matrix
        cdef int d = inputs.shape[1], width = second.shape[1], i, point
        cdef int outer = width + 1 + d
        self.matrices = first, second, third
        for i, (reads, writes) in enumerate([(width, 0), (0, outer), (width, outer + width)]):
            matrix = self.matrices[i]
            self.layers[i] = Layer(&matrix[0, 0], matrix.shape[0], matrix.shape[1], reads, writes)
        self.count, self.stride = inputs.shape[0], outer + width + third.shape[1]
        self.scratch = Scratch()
        self.units = self.scratch.zeros(in_blocks(self.count) * self.stride)
        self.ramps = self.scratch.empty(self.count * self.stride)
        for point in range(self.count):
            self.units[point * self.stride + width] = 1
            memcpy(self.units + point * self.stride + width + 1, &inputs[point, 0], 4 * d)
        self.forward()

    def slopes(self):
        """The gradient of each level by its point's inputs."""
        cdef Layer first = self.layers[0]
        by_units = self.backward(np.ones(self.count, np.float32), last=0)
        return by_units[:self.count, first.reads + 1:first.reads + first.inputs]

    def gradients(self, const float[::1] by_level):
        """By each layer's weights, of a loss that has these derivatives by the levels."""
        cdef float[:, ::1] by_weights, by_units = self.backward(by_level, last=1)
        cdef Layer layer
        cdef int i
        gradients = []
        for i in range(LAYERS):
            layer = self.layers[i]
            by_weights = padded = np.zeros((in_blocks(layer.inputs), layer.outputs), np.float32)
            gradients.append(padded[:layer.inputs])
            add_product(
                Matrix(&by_weights[0, 0], layer.outputs, 1),
                Matrix(self.units + layer.reads, 1, self.stride),
                Matrix(&by_units[0, layer.writes], self.stride, 1),
                layer.inputs, self.count, layer.outputs,
            )
        return gradients

    cdef forward(self):
        cdef Layer layer
        cdef int i, point, vector, place
        for i in range(LAYERS):
            layer = self.layers[i]
            add_product(
                Matrix(self.units + layer.writes, self.stride, 1),
                Matrix(self.units + layer.reads, self.stride, 1),
                Matrix(layer.weights, layer.outputs, 1),
                self.count, layer.inputs, layer.outputs,
            )
            if i < LAYERS - 1:
                for point in range(self.count):
                    for vector in range(vectors(layer.outputs)):
                        place = point * self.stride + layer.writes + vector * WIDTH
                        squareplus(at(self.units, place), at(self.ramps, place))

        self.levels = np.empty(self.count, np.float32)
        cdef float[::1] levels = self.levels
        cdef lanes residual, squares
        for point in range(self.count):
            squares = splat(0)
            for vector in range(vectors(layer.outputs)):
                residual = at(self.units, point * self.stride + layer.writes + vector * WIDTH)[0]
                squares += residual * residual
            levels[point] = -total(<float*>&squares, WIDTH) / 2

    cdef backward(self, const float[::1] by_level, int last):
        """The derivatives by each column before its ramp, back to the inputs of layer `last`."""
        result = np.zeros((in_blocks(self.count), self.stride), np.float32)
        cdef float[:, ::1] view = result
        cdef float* by_units = &view[0, 0]
        cdef Layer layer
        cdef int i, point, vector, place
        for i in reversed(range(LAYERS)):
            layer = self.layers[i]
            for point in range(self.count):
                for vector in range(vectors(layer.outputs)):
                    place = point * self.stride + layer.writes + vector * WIDTH
                    if i == LAYERS - 1:
                        at(by_units, place)[0] = at(self.units, place)[0] * -by_level[point]
                    else:
                        at(by_units, place)[0] *= at(self.ramps, place)[0]
            if i >= last:
                add_product(
                    Matrix(by_units + layer.reads, self.stride, 1),
                    Matrix(by_units + layer.writes, self.stride, 1),
                    self.transposed(layer),
                    self.count, layer.outputs, layer.inputs,
                )
        return result

    cdef Matrix transposed(self, Layer layer) except *:
        """The layer's weights [output, input], padded with zeros to whole vectors."""
        cdef int stride = WIDTH * vectors(layer.inputs), i, j
        cdef float* flipped = self.scratch.zeros(layer.outputs * stride)
        for j in range(layer.outputs):
            for i in range(layer.inputs):
                flipped[j * stride + i] = layer.weights[i * layer.outputs + j]
        return Matrix(flipped, stride, 1)
