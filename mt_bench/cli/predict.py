"""`mt-bench predict`."""

import argparse
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout
from pathlib import Path

from mt_bench.cli import table_flags


def add_arguments(parser: argparse.ArgumentParser) -> None:
    table_flags.add_model(parser, "a file that `fit` saved, or an MLflow model URI")
    parser.add_argument("data", type=Path, metavar="DATA", help="a CSV, TSV, xlsx or Parquet file")
    parser.add_argument(
        "--output", type=Path, metavar="FILE", help=".csv, .tsv, .xlsx or .parquet (default: print CSV)"
    )
    parser.add_argument(
        "--like-input", action="store_true", help="write text with DATA's separator, decimal mark and encoding"
    )
    parser.add_argument("--reasons", type=int, metavar="N", help="add the N features that moved each row's score most")
    parser.add_argument("--exposure", metavar="COLUMN", help="multiplies the rate (default: the column of training)")
    table_flags.add_reading(parser)


def execute(arguments: argparse.Namespace) -> int:
    from mt_bench.workflows.prediction import predict_file

    shows_progress = arguments.reasons and sys.stderr.isatty()
    with _showing_progress() if shows_progress else nullcontext():
        predicted = predict_file(
            arguments.model,
            arguments.data,
            arguments.output,
            table_flags.reading_options(arguments),
            like_input=arguments.like_input,
            allow_pickle=arguments.pickle,
            n_reasons=arguments.reasons,
            exposure=arguments.exposure,
        )
    try:
        sys.stdout.buffer.write(predicted.text)  # the same bytes as in a written file, whatever the locale
        sys.stdout.flush()
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    for note in predicted.notes:
        print(f"Note: {note}", file=sys.stderr)
    if arguments.output:
        print(f"Wrote {predicted.n_rows:,} rows to {arguments.output}", file=sys.stderr)
    return 0


@contextmanager
def _showing_progress() -> Iterator[None]:
    """On the standard error, as the table itself may go to the standard output."""
    from mt_bench._utils import console, listener

    with redirect_stdout(sys.stderr), listener.listening(console):
        yield
