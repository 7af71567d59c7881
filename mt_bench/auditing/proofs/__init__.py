"""Proving a constraint from the arrays of a fitted model, or finding the rows that break it."""
