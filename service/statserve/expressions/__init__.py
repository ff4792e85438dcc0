"""The expression language: its grammar and its meaning."""
