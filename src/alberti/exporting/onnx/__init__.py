"""A model as one ONNX file of standard operators, with what a runtime needs beside it."""
