"""Bytes and Python objects to rows."""
