"""The schema of `model.json` in format 2. Changing a record changes the format; changing a class does not."""
