"""Tasks, methods, profiles, the evaluation of one job, and the executor."""
