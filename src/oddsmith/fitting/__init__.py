"""Table to encoding to solver to model."""
