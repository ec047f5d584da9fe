"""Measure what a model reads besides the lesion."""
