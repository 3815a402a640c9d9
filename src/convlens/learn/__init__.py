"""Learned kernels: `conv2d` as a primitive of the `autograd` package, and trained models."""

from convlens.learn.model import Model
from convlens.learn.primitives.convolution import conv2d
from convlens.learn.storage import load_model

__all__ = ["Model", "conv2d", "load_model"]
