"""Kernels as text: reading what people type or save, and printing weights."""
