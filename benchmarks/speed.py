"""`make speed`: time each case beside its baseline, and write reports/speed.csv. Leave the machine idle meanwhile."""

import argparse
from pathlib import Path

import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks import against_lightgbm, blend, harness, peers, proofs, shipping, start_up, training
from mt_bench.reporting.document import write_csv

GROUPS = {
    "loop": training.loop,
    "matrix-rate": training.matrix_rate,
    "master": training.master,
    "adaptive": training.adaptive,
    "blend": against_lightgbm.field,
    "blend-all-rows": blend.all_rows,
    "blend-growth": blend.growth,
    "blend-shapes": blend.shapes,
    "distilled": shipping.distilled,
    "pyfunc": shipping.pyfunc,
    "proofs": proofs.heloc,
    "crime": peers.crime,
    "adult": peers.adult,
    "umnn": harness.umnn,
    "start": start_up.commands,
    "fit": harness.fit,
    "jobs": harness.jobs,
}
COLUMNS = ["case", "seconds", "baseline", "baseline_seconds", "ratio", "note"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", help=f"measure only these again: {', '.join(GROUPS)}")
    parser.add_argument("--output", type=Path, default=Path("reports/speed.csv"))
    arguments = parser.parse_args()
    unknown = set(arguments.groups) - set(GROUPS)
    if unknown:
        parser.error(f"unknown group {unknown.pop()!r}; choose from {', '.join(GROUPS)}")
    rows = {}
    if arguments.groups and arguments.output.exists():
        rows = {row["case"]: row for row in pd.read_csv(arguments.output).to_dict("records")}
    for name in arguments.groups or GROUPS:
        with threadpool_limits(1):
            cases = GROUPS[name]()
        for case in cases:
            values = {column: getattr(case, column) for column in COLUMNS}
            rows[case.case] = {key: float(f"{v:.4g}") if isinstance(v, float) else v for key, v in values.items()}
            print(*rows[case.case].values(), sep=" | ", flush=True)
        write_csv(pd.DataFrame(rows.values()), arguments.output)


if __name__ == "__main__":
    main()
