"""Files, our own tables, and users' sheets."""
