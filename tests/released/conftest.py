import importlib.util
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def record():
    """The script that made the fixtures."""
    spec = importlib.util.spec_from_file_location("record", Path(__file__).with_name("record.py"))
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.fixture(scope="session")
def released():
    return Path(__file__).with_name("21f5b5d")
