"""Stacks that together have every kind of layer and option, and random tensors for them."""

import math

import numpy as np

from convlens.learn.layers import tensor_shapes

STACKS = [
    "input 11x9x3, conv 5 3x3, tanh, subsample 2x2, tanh, conv 2 2x2 connections=0+1/1+3+4, dense 7, distance 4",
    "input 13x12x2, conv 37 3x3 pad=same, relu, maxpool 3x3 stride=2 pad=same, local 16 3x3, relu, dense 3",
    "input 13x14x4, maxpool 2x3, local 6 3x2 stride=2 pad=1 groups=2, bn, local 5 2x2 dilation=2,1 bias=no, dense 4",
    "input 30x33x6, maxpool 5x4 stride=2 pad=same, subsample 4x3 pad=1 bias=no, maxpool 3x5, distance 3, dense 2",
    "input 8x8x3, conv 6 3x3 pad=same, batchnorm, relu, avgpool 2, conv 4 2x3 groups=2 pad=full, sigmoid, gap, dense 3",
    "input 9x10x2, tanh, bn bias=no, conv 3 3x3 stride=2 pad=4,0,1,2, softmax, avgpool 2 dilation=2 pad=1, dense 2",
    "input 7x7x1, conv 4 2x2 dilation=2 pad=3, tanh, pool 2 dilation=2,3 pad=4, fc 6, bn, tanh, relu, conv 5 1x1, fc 2",
    "input 6x5x2, conv 3 3x3, cosine 6, dense 5 bias=no, bn, cosine 4",
]


def random_tensors(layers, rng):
    shapes = {name: shape for sized in layers for name, shape in tensor_shapes(sized).items()}
    tensors = {
        name: rng.normal(0, math.prod(shape[:3][: len(shape) - 1]) ** -0.5, shape) for name, shape in shapes.items()
    }
    return {name: np.float32(each**2 + 0.1 if "variance" in name else each) for name, each in tensors.items()}
