"""The engine on ONNX Runtime, with graphs built straight from the weights."""
