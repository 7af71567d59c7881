from ..tuning.conftest import command, folds_run, load_study, shared_uri, store  # noqa: F401
