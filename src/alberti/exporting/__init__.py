"""One portable ONNX file, and its check.

A package named `export` would hide the function `alberti.export` once it was imported.
"""
