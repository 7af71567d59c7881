"""Compiled loops for prediction. Importing them loads Numba, so models do that only when they predict."""
