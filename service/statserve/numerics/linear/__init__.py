"""Squared error: moments, decompositions, and the least-squares, ridge, lasso and subset solvers."""
