"""A table as a stream of Arrow batches: in one schema, from JSON Lines, and into Parquet."""
