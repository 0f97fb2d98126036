"""The command that exports a model."""
