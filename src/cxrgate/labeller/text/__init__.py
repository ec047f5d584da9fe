"""A report as sections, sentences and words."""
