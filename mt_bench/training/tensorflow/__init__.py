"""The training loop of the networks that need automatic differentiation, which XLA compiles."""
