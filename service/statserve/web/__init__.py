"""The workbench: pages for people, made from the same operations as the API."""
