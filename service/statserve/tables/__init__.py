"""Bytes to a typed Table and back."""
