"""Heart disease. Data: UCI (Cleveland), as split by Sivaraman et al. for COMET."""

import pandas as pd

from mt_bench.datasets.sources import COMET, directions, field_tasks
from mt_bench.datasets.task import DataFile

FILES = (
    DataFile(
        "heart_train.csv",
        "8a456e308acef6688c5c36017bb1ca78b64804846aae4e415ba0cee73fea231c",
        f"{COMET}/Heart",
        "train_data.csv",
    ),
    DataFile(
        "heart_test.csv",
        "0454aeb41092b0b54d8e40b254700f16c79857ad48376bf2bf9be608944e6d1b",
        f"{COMET}/Heart",
        "test_data.csv",
    ),
)


def read() -> list[pd.DataFrame]:
    return [pd.read_csv(file.fetch(), index_col=0, dtype={"thal": str}) for file in FILES]


CONSTRAINTS = directions(["trestbps", "chol"])
TASKS = field_tasks(
    "heart", "classification", "Heart disease", FILES, read, "target", CONSTRAINTS, has_fixed_split=True
)
