"""What `fit` adds to the loop: the base, the frozen model, the folds and the report."""
