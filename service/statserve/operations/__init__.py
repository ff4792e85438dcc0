"""Upload, fit, compare, simulate and import: resolve ids to values, call pure code, commit."""
