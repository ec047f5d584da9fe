"""A module for each layout, named as `reader` names it, with one subclass of `CohortConfig`."""
