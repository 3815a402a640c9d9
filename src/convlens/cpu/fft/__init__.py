"""The FFT method."""
