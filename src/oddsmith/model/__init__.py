"""The fitted model: scoring, the summary and the file format."""
