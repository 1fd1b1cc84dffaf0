"""Pretraining, from nothing or from a model, as an objective for the one loop.

Importing this package or its `settings` loads no torch.
"""
