"""One module for each file format, with `read` and `write` as `formats.Codec` describes them."""
