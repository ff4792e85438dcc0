"""Predictions in our own protocol, KServe's and MLflow's."""
