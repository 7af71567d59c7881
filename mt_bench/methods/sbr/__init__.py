"""The `sbr` method."""
