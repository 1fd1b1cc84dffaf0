"""A table that lies in many files: which files those are, and their batches in one schema."""
