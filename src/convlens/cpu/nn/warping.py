"""Emits an affine warp of each image of a float32 NHWC batch, with bilinear interpolation."""

from __future__ import annotations

import functools

import numpy as np

from convlens.cpu.blocking import blocks
from convlens.cpu.compiler import jit
from convlens.cpu.compiler.ir import INT, Module, Type, Value
from convlens.cpu.planning.machine import Machine
from convlens.cpu.runtime import pool
from convlens.plan.problem import Array

FLOAT = Type(True, 32)
CYCLES_A_VALUE = 16


def _neighbours(point: Value, size: Value, step: Value) -> tuple[Value, Value, Value, Value]:
    """The offsets of the pixels on both sides of a point, the second one's weight, and whether the point is inside."""
    end = size.cast("sitofp", FLOAT)
    place = (point - 0.5).max(0).min(end - 1.0)
    first = place.cast("fptosi", INT)
    weight = place - place.intrinsic("floor")
    return first * step, (first + 1).min(size - 1) * step, weight, (point >= 0) & (point < end)


def emit(channels: int) -> Module:
    module, pixel = Module(), Type(True, 32, channels)
    fn = blocks.task(module, hot=True)
    height, width = fn.job.height, fn.job.width
    line = width * pixel.size

    def between(first: Value, second: Value, weight: Value) -> Value:
        return (second - first).times_plus(weight.splat(channels), first)

    for image in fn.range(fn.args.first, fn.args.last):
        a, b, c, d, e, f = ((fn.frame.weights + 24 * image + 4 * n).load(FLOAT) for n in range(6))
        source, target = (start + image * height * line for start in (fn.frame.source, fn.frame.target))
        for row in fn.range(0, height):
            for column in fn.range(0, width):
                x, y = (each.cast("sitofp", FLOAT) + 0.5 for each in (column, row))
                left, right, across, is_within = _neighbours(a * x + (b * y + c), width, fn.value(pixel.size))
                top, bottom, down, is_level = _neighbours(d * x + (e * y + f), height, line)
                upper, lower = (
                    between((source + at + left).load(pixel), (source + at + right).load(pixel), across)
                    for at in (top, bottom)
                )
                value = (is_within & is_level).select(between(upper, lower, down), 0)
                (target + row * line + column * pixel.size).store(value)
    return module


@functools.lru_cache(8)
def _tasks(shape: tuple[int, ...], machine: Machine) -> pool.Tasks:
    count, height, width, channels = shape
    bound = jit.compiled(emit, channels, machine).bind({"height": height, "width": width})
    return pool.Tasks(bound, "task", count, CYCLES_A_VALUE * count * height * width)


def warped(images: Array, mappings: Array, machine: Machine) -> Array:
    """With an image's mapping (a, b, c, d, e, f), its point (x, y) shows (ax + by + c, dx + ey + f), or 0 outside."""
    images, result = np.ascontiguousarray(images, np.float32), np.empty(images.shape, np.float32)
    mappings = np.ascontiguousarray(mappings, np.float32).reshape(len(images), 6)
    _tasks(images.shape, machine).run(mappings, pool.NO_DIMENSIONS, images, result)
    return result
