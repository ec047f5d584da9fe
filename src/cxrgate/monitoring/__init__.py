"""Prediction tables over time in, alarms out."""
