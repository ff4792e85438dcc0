"""A module for each format that a table can arrive in."""
