"""Score the rows of a DuckDB query, and go on in SQL.

python examples/score_with_duckdb.py MODEL 'reviews/**/*.parquet' answers.parquet --column text
"""

import argparse

import duckdb
import pyarrow

import alberti

BATCH_ROWS = 50_000


def with_answers(
    rows: duckdb.DuckDBPyRelation, model: alberti.Predictor, column: str
) -> duckdb.DuckDBPyRelation:
    """The result is a stream, which one query can read."""
    batches = rows.to_arrow_reader(BATCH_ROWS)
    schema = model.predict_arrow(batches.schema.empty_table(), column).schema
    answered = (model.predict_arrow(batch, column) for batch in batches)
    # A connection runs one query at a time, and the first is still giving its rows.
    return duckdb.connect().from_arrow(pyarrow.RecordBatchReader.from_batches(schema, answered))


def main() -> None:
    parser = argparse.ArgumentParser(description="Score Parquet files into one Parquet file.")
    parser.add_argument("model", help="A model folder or a hub id.")
    parser.add_argument("table", help="A Parquet file, or a pattern for several.")
    parser.add_argument("output", help="The file to write.")
    parser.add_argument("--column", default="text", help="The column of texts.")
    arguments = parser.parse_args()

    model = alberti.load(arguments.model)
    rows = duckdb.read_parquet(arguments.table, hive_partitioning=True)
    with_answers(rows, model, arguments.column).write_parquet(arguments.output)


if __name__ == "__main__":
    main()
