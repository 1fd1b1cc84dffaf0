"""Making a tuned model faster: distillation by hand, and the search that `compress` runs.

Importing this package or its `settings` loads no torch.
"""
