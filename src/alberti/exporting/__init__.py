"""A model for other programs, as one ONNX file or with the C runtime, and the check of each.

A package named `export` would hide the function `alberti.export` once it was imported.
"""
