"""What people read: the dossier, figures and printed tables."""
