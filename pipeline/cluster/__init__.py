"""Job scripts, submission and signals."""
