"""Nested tuning: a benchmark's job searches on its own training rows before it fits."""
