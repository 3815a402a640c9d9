"""The CPU engine: loops written as LLVM IR with explicit vectors, and compiled for the host."""
