"""The schema of `model.json` in format 2. Only what a record declares is written or read."""
