"""Tasks: datasets with their splits, their constraints and their protocols.

A built-in task is found by `catalogue`. A user's table is described by a `table_spec.TableSpec`, which comes from a
`task_file` or from the arguments of `fit`, and is read by `table_task`.
"""
