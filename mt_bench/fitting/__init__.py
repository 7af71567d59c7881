"""What `mt-bench fit` does."""
