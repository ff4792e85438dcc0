"""The steps that make a design matrix's blocks. A new one is a file here and an entry in `planning.py`."""
