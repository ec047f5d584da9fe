"""From a hospital's export to validated, packed and split cohorts."""
