"""From a table to a design matrix: the input schema, default features and fitted steps."""
