"""The typed mirror of params.yaml."""
