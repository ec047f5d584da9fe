"""Fit and tune a network on development data."""
