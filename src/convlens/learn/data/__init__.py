"""From files and pictures to a network's samples."""
