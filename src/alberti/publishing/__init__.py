"""Saving a model with its card."""

from alberti.publishing.save import fill_folder, save_model

__all__ = ["fill_folder", "save_model"]
