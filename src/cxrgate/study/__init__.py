"""A study's folder: its settings, its files, and whether they are up to date."""
