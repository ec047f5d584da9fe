"""How well a labeller agrees with annotated reports."""
