"""Microsoft's logistic regression algorithm, on the same encoder and solver as `fit`."""
