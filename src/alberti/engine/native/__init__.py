"""The native engine: int8 passes in C, whose sources are in `runtime/`."""
