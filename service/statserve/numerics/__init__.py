"""Arrays in, arrays out: least squares, ridge, lasso, logistic regression, subsets and neighbours."""
