"""Tasks, their splits, and task files."""
