"""Folds, test rows, cross-validation, tuning and metrics."""
