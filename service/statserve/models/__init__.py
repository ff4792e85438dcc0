"""Specifications, encoding, the methods, tuning, metrics and inference."""
