"""Prediction quality, for `predictor evaluate`: keystroke savings, hit rates and bits per character."""
