"""Logging runs and models to MLflow, and reading them back. No other package imports MLflow."""

import os

# MLflow reads these when it is imported, and would otherwise print between our own lines.
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "WARNING")
