"""The direct and low-rank methods, whose vectors run along the rows of the image."""
