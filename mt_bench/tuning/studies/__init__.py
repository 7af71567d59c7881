"""The thesis's factorial experiments, on Optuna."""
