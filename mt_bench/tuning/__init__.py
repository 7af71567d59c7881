"""The only code that imports Optuna."""
