"""What a file says about its pixels, described once for every format."""
