"""The `mt-adaptive` method."""
