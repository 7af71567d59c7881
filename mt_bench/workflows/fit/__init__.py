"""What `mt-bench fit` does, callable from Python as `mt_bench.fit`. Start reading at `table.fit`.

`arguments` makes a `TableSpec` of its arguments, and `datasets.table_task` reads that table. `choosing` picks the
method. `fitter` trains it, saves it and logs it, `rivals` trains the models that it is compared with, and `evidence`
gathers its report. `summary` has what is said on the screen, with warnings from `codes`, `suggesting` and `trends`.
"""
