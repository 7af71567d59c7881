"""Running searches on Optuna: tuning a method, and the thesis's factorial studies."""
