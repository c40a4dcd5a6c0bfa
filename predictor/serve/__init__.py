"""Backends for keyboards. Each protocol translates its requests into calls on `Predictor` and `Profile`."""
