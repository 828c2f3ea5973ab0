"""Job scripts and submission."""
