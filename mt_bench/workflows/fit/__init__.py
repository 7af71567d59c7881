"""What `mt-bench fit` does, callable from Python as `mt_bench.fit`."""
