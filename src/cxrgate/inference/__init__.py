"""A model and films in, prediction tables out."""
