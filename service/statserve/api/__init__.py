"""HTTP only: the app factory, a router for each resource, problems, keys, and other tools' protocols."""
