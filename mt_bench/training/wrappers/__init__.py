"""Fold learners that wrap another, and add one thing to it. They nest."""
