"""The stages of a report labeller's dvc.yaml."""
