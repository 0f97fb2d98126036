"""How a model scores a raw row, as data."""
