"""A teacher: its rows, its outputs and its students.

Importing this package or its `settings` loads no torch.
"""
