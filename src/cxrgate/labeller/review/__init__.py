"""Check a labeller against a person, on a sample of a hospital's own reports."""
