"""Summary, figures and HTML. Reads a run and never samples."""
