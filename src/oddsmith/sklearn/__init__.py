"""Oddsmith as a scikit-learn classifier. Nothing outside this package imports scikit-learn."""

try:
    import sklearn  # noqa: F401
except ModuleNotFoundError as error:
    if error.name != "sklearn":
        raise
    raise ModuleNotFoundError(
        "oddsmith.sklearn needs scikit-learn. Install it with: pip install 'oddsmith[sklearn]'",
        name="sklearn",
    ) from error

from oddsmith.sklearn.classifier import LogisticRegression

__all__ = ["LogisticRegression"]
