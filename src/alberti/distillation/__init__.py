"""Training a student on a teacher's outputs.

Importing this package or its `settings` loads no torch.
"""
