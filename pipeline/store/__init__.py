"""The run folder and its chain."""
