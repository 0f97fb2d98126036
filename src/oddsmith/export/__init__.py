"""A model as SQL, PMML or ONNX. Each takes the raw columns, and carries the whole encoding."""

from oddsmith.export.formats import onnx, pmml, sql
from oddsmith.export.refusals import ExportError

__all__ = ["ExportError", "onnx", "pmml", "sql"]
