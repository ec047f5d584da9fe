"""Choose the few films that are worth a radiologist's time, and read the answers back."""
