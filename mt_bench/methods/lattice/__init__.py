"""The `lattice` method."""
