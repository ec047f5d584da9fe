"""Statistics for reader studies, as pure functions on arrays. Intervals are two-sided 95%."""
