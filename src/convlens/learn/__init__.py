"""Learned kernels: `conv2d` as a primitive of the `autograd` package, and trained models."""

from convlens.extras import require_extra

require_extra("learn", "training or using a trained model")

from convlens.learn.convolution import conv2d  # noqa: E402
from convlens.learn.model import Model  # noqa: E402
from convlens.learn.storage import load_model  # noqa: E402

__all__ = ["Model", "conv2d", "load_model"]
