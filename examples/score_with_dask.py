"""Score a large table on several Dask workers.

    python examples/score_with_dask.py MODEL 'reviews-*.csv' answers --column text

It starts its workers on this machine, or joins a cluster with --scheduler. Each worker needs
Alberti. The model is sent to it.
"""

import argparse

import dask.dataframe
import pandas
from distributed import Client

import alberti


def with_answers(part: pandas.DataFrame, model: alberti.Predictor, column: str) -> pandas.DataFrame:
    answers = alberti.predict_frame(model, part[column]).add_prefix("predicted_")
    return pandas.concat([part, answers], axis="columns")


def main() -> None:
    parser = argparse.ArgumentParser(description="Score CSV files into a folder of Parquet files.")
    parser.add_argument("model", help="A model folder or a hub id.")
    parser.add_argument("table", help="A CSV file, or a pattern for several: each is a partition.")
    parser.add_argument("output", help="The folder to write.")
    parser.add_argument("--column", default="text", help="The column of texts.")
    parser.add_argument("--workers", type=int, default=2, help="To start on this machine.")
    parser.add_argument("--scheduler", help="The address of a running cluster.")
    arguments = parser.parse_args()

    model = alberti.load(arguments.model, threads=1)  # Dask gives each core a task of its own.
    # A file is read whole, since a cut at any line break could fall inside a quoted text.
    table = dask.dataframe.read_csv(
        arguments.table, blocksize=None, dtype=str, keep_default_na=False
    )
    columns = with_answers(table.head(0), model, arguments.column)
    local = {"n_workers": arguments.workers, "threads_per_worker": 1, "host": "127.0.0.1"}
    with (
        Client(arguments.scheduler)
        if arguments.scheduler
        else Client(**local, dashboard_address=None) as client
    ):
        # The model goes to each worker once, not with every partition.
        loaded = client.scatter(model, broadcast=True)
        scored = table.map_partitions(with_answers, loaded, arguments.column, meta=columns)
        scored.to_parquet(arguments.output, write_index=False)


if __name__ == "__main__":
    main()
