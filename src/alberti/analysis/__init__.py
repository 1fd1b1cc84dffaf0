"""What stands between a model and a decision to ship it. None of it needs torch.

Scores with their intervals, comparisons, speed, thresholds for abstaining, the audit of labels, and
the rows that are worth labelling next.
"""
