"""Making a tuned model faster: its exits, their thresholds, and the verdict on each setting.

Importing this package or its `settings` loads no torch.
"""
