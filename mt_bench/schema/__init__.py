"""Column kinds and ranges, and their encodings for learners."""
