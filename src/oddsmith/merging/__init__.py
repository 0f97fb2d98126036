"""Combining models that were fitted apart, and adding rows to a model."""
