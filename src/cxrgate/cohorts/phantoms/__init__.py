"""Synthetic chest films for the smoke study. They stage a shortcut and are evidence of nothing."""
