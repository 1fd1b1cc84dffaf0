"""Rows to examples, and the layouts that labelling tools export."""
