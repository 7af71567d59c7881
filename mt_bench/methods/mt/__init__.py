"""The `mt` method."""
