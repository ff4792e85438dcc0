"""Bytes to a typed Table and back, and expressions over its columns."""
