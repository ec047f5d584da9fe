"""What people read and look at: pictures and summaries of a study's evidence."""
