"""What is pure and holds for any device: the problem, and a kernel's factors."""
