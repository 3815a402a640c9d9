"""Faces in ordinary photos: finding one, cropping to it, and the threshold between one person and two."""
