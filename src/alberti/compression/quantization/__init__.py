"""From float weights to int8 ones: calibrate, round, and verify. No torch."""
