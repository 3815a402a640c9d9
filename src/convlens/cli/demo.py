"""`convlens demo`: `maps` on the sample photo."""

from pathlib import Path

from convlens.cli.maps import Kernels, Output, maps


def demo(kernels: Kernels = None, output: Output = Path("maps.png")) -> None:
    """Draw the feature maps of a sample photo."""
    from convlens.images.sample import sample_photo

    maps(sample_photo(), kernels, output)
