"""Running a model on a file to score it, for `evaluate`, or to time it, for `bench`."""
