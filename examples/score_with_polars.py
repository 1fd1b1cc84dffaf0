"""Score a lazy frame of polars, a batch at a time.

python examples/score_with_polars.py MODEL reviews answers.parquet --column text
"""

import argparse

import polars

import alberti


def with_answers(rows: polars.LazyFrame, model: alberti.Predictor, column: str) -> polars.LazyFrame:
    def answered(batch: polars.DataFrame) -> polars.DataFrame:
        return polars.DataFrame(model.predict_arrow(batch.to_arrow(), column))

    schema = answered(rows.clear().collect()).schema
    # A later filter or choice of columns must not move ahead of the model.
    return rows.map_batches(
        answered,
        schema=schema,
        streamable=True,
        predicate_pushdown=False,
        projection_pushdown=False,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Score Parquet files into one Parquet file.")
    parser.add_argument("model", help="A model folder or a hub id.")
    parser.add_argument("table", help="A Parquet file, or a folder of them.")
    parser.add_argument("output", help="The file to write.")
    parser.add_argument("--column", default="text", help="The column of texts.")
    arguments = parser.parse_args()

    model, rows = alberti.load(arguments.model), polars.scan_parquet(arguments.table)
    with_answers(rows, model, arguments.column).sink_parquet(arguments.output)


if __name__ == "__main__":
    main()
