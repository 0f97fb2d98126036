"""What can be said of a fitted model, given rows: errors, effects, tests and diagnostics."""

from oddsmith.inference.adequacy import goodness_of_fit
from oddsmith.inference.comparison import compare
from oddsmith.inference.diagnostics import influence, residuals
from oddsmith.inference.hypotheses import column_tests
from oddsmith.inference.inflation import variance_inflation
from oddsmith.inference.margins import marginal_effects
from oddsmith.inference.profiles import profile_intervals
from oddsmith.inference.sandwich import robust_covariance, with_robust_errors

__all__ = [
    "column_tests",
    "compare",
    "goodness_of_fit",
    "influence",
    "marginal_effects",
    "profile_intervals",
    "residuals",
    "robust_covariance",
    "variance_inflation",
    "with_robust_errors",
]
