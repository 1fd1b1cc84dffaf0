"""What the suites share: the data, the cache, one way to time, and one way to save results."""
