"""What the names of an array's axes stand for, as xarray, netCDF and OME spell them."""

from collections.abc import Sequence

# An axis is known by a letter: y, x, z, t, c for channels, s for the samples of a colour, and q for any other.
_NAMES = {
    "y": ("y", "lat", "latitude", "row", "rows", "line", "rlat", "northing", "south_north", "yc", "ny", "nj"),
    "x": (
        *("x", "lon", "long", "longitude", "col", "cols", "column", "columns"),
        *("width", "rlon", "easting", "west_east", "xc", "nx", "ni"),
    ),
    "z": ("z",),
    "t": ("t", "time"),
    "c": ("c", "channel", "channels", "band", "bands"),
    "s": ("s", "rgb", "rgba"),
}
_LETTERS = {name: letter for letter, names in _NAMES.items() for name in names}


def letters_of(names: Sequence[object]) -> str:
    words = [str(name).strip().lower() for name in names]
    letters = [_LETTERS.get(word, "q") for word in words]
    if "y" not in letters and "height" in words:  # beside a latitude, it is the vertical
        letters[words.index("height")] = "y"
    return "".join(letters)
