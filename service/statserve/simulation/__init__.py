"""Populations, replicates and decompositions."""
