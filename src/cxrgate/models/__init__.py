"""Trained networks and imported models, and the bundle that carries either."""
