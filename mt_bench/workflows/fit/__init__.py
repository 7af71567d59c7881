"""What `mt-bench fit` does, callable from Python as `mt_bench.fit`. Start reading at `table.fit`.

`arguments` makes a `TableSpec` of its arguments, and `datasets.table_task` reads that table. `choosing` picks the
method, or has `refusals` say why none will do. `fitter` trains it, saves it and logs it. `rivals` trains the models
that it is compared with, `held_out` scores each, `shape_costs` weighs the shapes, and `evidence` gathers the report.
`summary` has what is said on the screen, with notes from `codes`, `shape_notes`, `suggesting` and `trends`.
"""
