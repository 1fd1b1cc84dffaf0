"""The native engine: the C library in `runtime/`, and the bytes that it loads."""
