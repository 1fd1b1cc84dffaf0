"""Training: one loop, and what it takes to tune an encoder on labels or on a teacher's outputs.

Importing this package, its `settings`, `bases`, `split` or `reading` loads no torch.
"""
