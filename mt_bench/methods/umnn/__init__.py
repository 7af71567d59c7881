"""The `umnn` method."""
