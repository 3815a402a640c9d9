"""What is refused before any memory is taken for it."""

MAX_PIXELS = 500_000_000
MAX_VALUES = 4 * MAX_PIXELS


class RefusedError(ValueError):
    """A file that is sound, but that convlens does not read. The message goes after the file's name."""


def check_size(height: int, width: int, channels: int = 1, what: str = "the picture") -> None:
    if height * width > MAX_PIXELS:
        raise RefusedError(f"{what} has {height} x {width} pixels, over the limit of {MAX_PIXELS // 10**6} megapixels")
    if height * width * channels > MAX_VALUES:
        raise RefusedError(f"{what} has {height} x {width} x {channels} values, over the limit of {MAX_VALUES:,}")
