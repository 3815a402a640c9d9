"""Learned kernels: training, trained models, and `conv2d` as a primitive of the `autograd` package."""

from convlens.learn.model import Model
from convlens.learn.primitives.convolution import conv2d
from convlens.learn.storage import load_model
from convlens.learn.training.call import train

__all__ = ["Model", "conv2d", "load_model", "train"]
