"""YAML or a mapping, to validated settings."""
