"""Prediction: the scheduler, and the two engines that do its arithmetic. No torch."""

from alberti.engine.predictor import Predictor

__all__ = ["Predictor"]
