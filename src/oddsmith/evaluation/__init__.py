"""Judging a model on rows: reading them as predictions, and measuring those."""
