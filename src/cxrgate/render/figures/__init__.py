"""Plots, and films with their marks."""
