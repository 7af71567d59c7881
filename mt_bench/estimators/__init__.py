"""The methods, as scikit-learn estimators. They know nothing of tasks, MLflow or Optuna."""
