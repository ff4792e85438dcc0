"""Datasets, models and aliases in memory, written through to the store."""
