"""Training: one loop, and fine-tuning as an objective for it.

Importing this package, its `settings` or its `preparation` loads no torch.
"""
