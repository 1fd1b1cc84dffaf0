"""What `inspect` finds out about a file before any training. It needs no torch."""
