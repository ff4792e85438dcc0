"""A REST service for statistical learning."""

__version__ = "0.1.0"
