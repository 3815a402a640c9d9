"""`convlens demo`: `maps` on the sample photo."""

from typing import Any

import click

from convlens.cli import options
from convlens.cli.maps import kernels_option, maps, output_option


@click.command()
@kernels_option
@output_option
@options.cmap
def demo(**settings: Any) -> None:
    """Draw the feature maps of a sample photo."""
    from convlens.images.sample import sample_photo

    click.get_current_context().invoke(maps, images=(str(sample_photo()),), **settings)
