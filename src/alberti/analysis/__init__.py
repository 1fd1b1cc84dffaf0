"""What stands between a model and a decision to ship it.

Intervals, comparisons, thresholds for abstaining, the audit of labels, and explanations. All of it
is NumPy over a `Task` and its answers: the caller runs the model.
"""
