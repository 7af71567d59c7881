"""Home equity lines of credit. Data and directions: FICO's Explainable Machine Learning Challenge."""

import pandas as pd

from mt_bench.datasets.sources import directions, field_tasks, on_github
from mt_bench.datasets.task import DataFile

_SOURCE = on_github("csinva/imodels-data", "1291deca1a685f5bebb9eea260192cc0556cc440", "data/fico")
FILE = DataFile("heloc_dataset_v1.csv", "e5a914f742ad7f8472c5417902ec06b321ebc5de1d68ec13f136d62c87a7fbf3", _SOURCE)


def read() -> list[pd.DataFrame]:
    table = pd.read_csv(FILE.fetch())
    table["bad"] = (table.pop("RiskPerformance") == "Bad").astype(int)
    return [table]


CONSTRAINTS = directions(
    rising=[
        "NumTrades60Ever2DerogPubRec",
        "NumTrades90Ever2DerogPubRec",
        "NumTradesOpeninLast12M",
        "NumInqLast6M",
        "NumInqLast6Mexcl7days",
        "NetFractionRevolvingBurden",
        "NetFractionInstallBurden",
        "NumBank2NatlTradesWHighUtilization",
    ],
    falling=[
        "ExternalRiskEstimate",
        "MSinceOldestTradeOpen",
        "MSinceMostRecentTradeOpen",
        "AverageMInFile",
        "NumSatisfactoryTrades",
        "PercentTradesNeverDelq",
        "MSinceMostRecentDelq",
        "MSinceMostRecentInqexcl7days",
        "MaxDelq2PublicRecLast12M",
        "MaxDelqEver",
    ],
)
SPECIAL = {"*": [-7, -8, -9], "MaxDelq2PublicRecLast12M": "0..7", "MaxDelqEver": "2..8"}
TASKS = field_tasks(
    "heloc", "classification", "Bad credit lines, with codes", (FILE,), read, "bad", CONSTRAINTS, SPECIAL
)
