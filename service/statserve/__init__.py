"""A REST service for statistical learning."""

__version__ = "0.2.0.dev0"
