"""Open what earlier releases stored. There is a module for each format with an older version."""
