"""Heads fitted to a frozen encoder: the start of tuning, and a model in their own right."""
