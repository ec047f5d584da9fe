"""A model in use: scoring new films, and sending its results to a PACS."""
