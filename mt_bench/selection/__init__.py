"""Choosing a setting with Optuna: what is tried, what is stopped, and what wins. It knows no task and no store."""
