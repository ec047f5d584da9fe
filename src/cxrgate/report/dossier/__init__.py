"""The review committee's page on one model."""
