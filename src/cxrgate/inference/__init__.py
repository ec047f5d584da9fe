"""A network and films in, prediction tables out."""
