"""Prediction on ONNX Runtime, with graphs built straight from the weights. No torch."""

from alberti.engine.predictor import Predictor

__all__ = ["Predictor"]
