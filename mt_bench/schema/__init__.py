"""Column kinds and ranges, gaps and codes, encodings for learners, and folds by group or time."""
