"""Prediction tables and truth in, evidence tables out. Nothing here knows about models."""
