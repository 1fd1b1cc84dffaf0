"""Prediction: `Predictor`, and the two engines that run a model for it. No torch."""

from alberti.engine.predictor import Predictor

__all__ = ["Predictor"]
