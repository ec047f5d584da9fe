"""All MLflow code. Files are the truth, and what is published here can be rebuilt from them."""
