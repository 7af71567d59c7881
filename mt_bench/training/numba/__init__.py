"""The fused training loop of the plain dense network."""
