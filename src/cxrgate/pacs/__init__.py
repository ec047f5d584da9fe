"""A model's results as DICOM objects, and their way into a PACS."""
