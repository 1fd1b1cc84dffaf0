"""Score a table of Parquet files with Spark 4.

    python examples/score_with_spark.py MODEL reviews answers --column text
    spark-submit --master yarn examples/score_with_spark.py MODEL reviews answers --cluster

Each worker needs Alberti with its [tables] extra. The model travels with the job.
"""

import argparse
import os
import sys
from collections.abc import Iterator

import pyarrow
from pyspark.sql import DataFrame, SparkSession

import alberti

LOCAL = {"spark.master": "local[2]", "spark.driver.host": "127.0.0.1", "spark.ui.enabled": "false"}


def with_answers(table: DataFrame, model: alberti.Predictor, column: str) -> DataFrame:
    def answered(batches: Iterator[pyarrow.RecordBatch]) -> Iterator[pyarrow.RecordBatch]:
        return (model.predict_arrow(batch, column) for batch in batches)

    empty = model.predict_arrow(table.limit(0).toArrow(), column)
    return table.mapInArrow(answered, table.sparkSession.createDataFrame(empty).schema)


def main() -> None:
    parser = argparse.ArgumentParser(description="Score Parquet files into a folder of others.")
    parser.add_argument("model", help="A model folder or a hub id.")
    parser.add_argument("table", help="A Parquet file, or a folder of them.")
    parser.add_argument("output", help="The folder to write.")
    parser.add_argument("--column", default="text", help="The column of texts.")
    parser.add_argument("--cluster", action="store_true", help="Use spark-submit's settings.")
    arguments = parser.parse_args()

    if not arguments.cluster:
        os.environ["PYSPARK_PYTHON"] = sys.executable
    model = alberti.load(arguments.model, threads=1)  # Spark gives each core a task of its own.
    with SparkSession.builder.config(map={} if arguments.cluster else LOCAL).getOrCreate() as spark:
        table = spark.read.parquet(arguments.table)
        with_answers(table, model, arguments.column).write.parquet(arguments.output)


if __name__ == "__main__":
    main()
