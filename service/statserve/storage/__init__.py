"""Datasets, models, aliases and jobs: rows in a catalogue, files in a blob store, and a cache of what is in use."""
