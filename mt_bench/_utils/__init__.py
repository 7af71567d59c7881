"""Plumbing that knows nothing of models: files, the terminal, interrupts, words, compiling and resampling."""
