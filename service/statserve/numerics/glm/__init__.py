"""Likelihoods other than the Gaussian: the families, and Newton's method with and without a penalty."""
