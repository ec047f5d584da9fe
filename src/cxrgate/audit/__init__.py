"""Measure what a model reads besides the lesion, on the internal test set alone."""
