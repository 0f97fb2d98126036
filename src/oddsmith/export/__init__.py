"""A model as SQL, PMML or ONNX."""
